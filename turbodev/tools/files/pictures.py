"""Pictures from files and from MCP tools, and paths to pictures in what the user typed."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from turbodev import images
from turbodev.messages import Image
from turbodev.regexes import lazy_regex
from turbodev.tools.base import Output

# Terminals write a dragged file as a whole path: in quotes, with backslashes, or as an address.
_WHOLE_PATH = lazy_regex(
    r"""(?<![^\s(])(?:
        '(?P<single>[~/](?:'\\''|[^'\n])*)'
      | "(?P<double>[~/][^"\n]*)"
      | (?P<bare>(?:file://|~)?/(?:\\.|[^ \t\r\n])+)
    )""",
    re.VERBOSE,
)
_CODE = lazy_regex(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def read(path: Path, name: str) -> Output:
    image = images.from_file(path, name)
    shown = images.described(image)
    return Output(f"[{name} is a picture, shown as {shown}]", f"picture {shown}", images=(image,))


def from_base64(encoded: str) -> tuple[str, tuple[Image, ...]]:
    """A line for the tool's result, and the picture unless that line says why it is left out."""
    try:
        image = images.from_bytes(base64.b64decode(encoded), "It")
    except ValueError:
        return "[A picture is left out. It is not valid base64.]", ()
    except images.PictureError as error:
        return f"[A picture is left out. {error}]", ()
    return f"[A picture, shown as {images.described(image)}]", (image,)


def dragged(text: str) -> list[str]:
    """The pictures that a message names by their whole path, as dragging or pasting one does.

    A path in code marks is only talked about, and so is one that does not start at / or ~.
    """
    found = [
        path
        for path in _candidates(_CODE.sub(" ", text))
        if path.lower().endswith(images.SUFFIXES) and os.path.isfile(os.path.expanduser(path))
    ]
    return list(dict.fromkeys(found))


def _candidates(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if line.strip().startswith(("/", "~/")):
            yield line.strip()  # a file manager copies a path without marking its spaces
    for match in _WHOLE_PATH.finditer(text):
        if match["single"]:
            yield match["single"].replace("'\\''", "'")
        elif match["double"]:
            yield match["double"]
        elif (bare := match["bare"].rstrip(".,;:!?)")).startswith("file://"):
            yield unquote(bare.removeprefix("file://"))
        else:
            yield re.sub(r"\\(.)", r"\1", bare)
