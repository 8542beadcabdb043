"""Changes to a file's bytes that leave the rest of them alone."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from itertools import chain, repeat, takewhile
from operator import eq

from turbodev.errors import ToolError
from turbodev.tools.diffs import diff as diff
from turbodev.tools.reading import is_binary

_ENDING = re.compile(rb"\r\n|\n")


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _shared(left: Sequence[object], right: Sequence[object]) -> int:
    """How many items the two begin with in common."""
    return sum(takewhile(bool, map(eq, left, right)))


def _usual_ending(data: bytes) -> bytes:
    return b"\r\n" if data.count(b"\r\n") * 2 > data.count(b"\n") else b"\n"


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def replaced(data: bytes, old: str, new: str, everywhere: bool) -> bytes:
    if is_binary(data):
        raise ToolError("The file is binary or UTF-16 and cannot be edited safely.")
    old, new = _plain(old).removeprefix("\ufeff"), _plain(new).removeprefix("\ufeff")
    if not old:
        raise ToolError("`old_text` is empty. Quote the text to replace, or use write.")
    if old == new:
        raise ToolError("`old_text` and `new_text` are the same.")
    old_lines, new_lines = old.encode().split(b"\n"), new.encode().split(b"\n")
    pattern = re.compile(rb"\r?\n".join(map(re.escape, old_lines)))
    matches = list(pattern.finditer(data))
    if len(matches) == 1 and not everywhere:  # a second match may overlap the first
        after = matches[0].start() + 1 + matches[0][0].startswith(b"\r")
        if overlapping := pattern.search(data, after):
            matches.append(overlapping)
    if not _is_utf8(data):
        # In Big5 or Shift JIS, the second byte of a character can look like ASCII.
        inside = any(data[max(0, m.start() - 1) : m.start()] >= b"\x80" for m in matches)
        if inside or not (old + new).isascii():
            raise ToolError("The file is not UTF-8; only plain ASCII text in it can be edited.")
    if not matches:
        raise ToolError(f"`old_text` is not in the file.{_nearest(data, old)}")
    if len(matches) > 1 and not everywhere:
        lines = ", ".join(str(data.count(b"\n", 0, m.start()) + 1) for m in matches[:10])
        raise ToolError(
            f"`old_text` is there {len(matches)} times (lines {lines}). Quote more of the "
            "surrounding text, or set `all`."
        )
    # Lines that the edit only quotes keep their own endings, even in a file that mixes them.
    same_end = _shared(old_lines[:0:-1], new_lines[:0:-1])
    usual, parts, at = _usual_ending(data), [], 0
    for match in matches:
        endings = _ENDING.findall(match[0])
        first, last = endings[: len(endings) - same_end], endings[len(endings) - same_end :]
        if not endings and (following := _ENDING.search(data, match.end(), match.end() + 4096)):
            filler = following[0]
        else:
            filler = (first or last or [usual])[-1]
        head = zip(new_lines[: len(new_lines) - 1 - same_end], chain(first, repeat(filler)))  # noqa: B905
        tail = zip(new_lines[len(new_lines) - 1 - same_end :], [*last, b""], strict=True)
        parts += [data[at : match.start()], *chain(*head, *tail)]
        at = match.end()
    return b"".join([*parts, data[at:]])


def rewritten(data: bytes | None, content: str) -> bytes:
    """New content in the old file's manner."""
    if not data:
        return content.encode()
    if is_binary(data) or not (_is_utf8(data) or content.isascii()):
        raise ToolError("The file is not UTF-8 text, and writing would change its encoding.")
    bom = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
    return bom + _plain(content).removeprefix("\ufeff").encode().replace(b"\n", _usual_ending(data))


def _nearest(data: bytes, old: str) -> str:
    import difflib
    from collections import Counter

    lines = _plain(data.decode("utf-8-sig", "replace")).split("\n")
    wanted = old.strip("\n").split("\n")
    bare = [line.strip()[:200] for line in lines]
    places = {line.strip()[:200]: place for place, line in enumerate(wanted) if line.strip()}
    # Each line that is there votes for where the passage starts.
    votes: Counter[int] = Counter()
    for number, line in enumerate(bare):
        if line in places:
            votes[number - places[line]] += len(line)
    if not votes and places:
        longest = max(places, key=len)
        for near in difflib.get_close_matches(longest, bare[:20_000], n=1, cutoff=0.5):
            votes[bare.index(near) - places[longest]] = 1
    if not votes:
        return " Nothing like it is there; read the file again."
    start = max(0, votes.most_common(1)[0][0])
    passage = "\n".join(line[:400] for line in lines[start : start + min(len(wanted) + 1, 40)])
    return f" The nearest text, from line {start + 1}:\n{passage}"
