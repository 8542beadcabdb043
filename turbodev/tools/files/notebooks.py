"""Jupyter notebooks, read and edited as their code rather than as JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from turbodev.errors import ToolError
from turbodev.messages import Json
from turbodev.text import unicode, without_escapes
from turbodev.tools.files import patching
from turbodev.tools.files.mismatch import explain_mismatch

_LONGEST_OUTPUT = 500  # characters of one cell's output


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def as_code(data: bytes) -> str | None:
    """Each cell's source and the start of its output. None for what is no valid notebook."""
    notebook = _parsed(data)
    if not notebook:
        return None
    lines = []
    for number, cell in enumerate(notebook["cells"], 1):
        lines.append(f"# %% cell {number}, {cell.get('cell_type')}")
        lines.append(_joined(cell.get("source")).removesuffix("\n"))
        for output in _outputs(cell):
            lines += [f"#> {line}" for line in output.split("\n")]
    return unicode("\n".join(lines)) + "\n"


def replaced(data: bytes, old: str, new: str, everywhere: bool) -> patching.Patch:
    """Edits the source of cells. Text that no cell has is looked for in the JSON around them."""
    notebook = _parsed(data)
    if not notebook or not old:
        return patching.replaced(data, old, new, everywhere)
    cells = [cell for cell in notebook["cells"] if old in _joined(cell.get("source"))]
    if not cells:
        if old.encode() in data:
            return patching.replaced(data, old, new, everywhere)
        hint = explain_mismatch(as_code(data) or "", old, new)
        raise ToolError(f"`old_text` is not within any one cell. {hint}")
    places = sum(_joined(cell["source"]).count(old) for cell in cells)
    if places > 1 and not everywhere:
        raise ToolError(
            f"`old_text` is there {places} times. Quote more of the cell's text, or set `all`."
        )
    for cell in cells:
        source = _joined(cell["source"]).replace(old, new)
        is_list = isinstance(cell["source"], list)
        cell["source"] = source.splitlines(keepends=True) if is_list else source
    return patching.Patch(patching.rewritten(data, _dumped(notebook, data)), places=places)


def _parsed(data: bytes) -> Json | None:
    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError):
        return None
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        return None
    return dict(notebook)


def _dumped(notebook: Json, before: bytes) -> str:
    """Laid out as it was, so that the diff shows the edit alone."""
    indented = re.search(rb"\{\r?\n([ \t]+)", before)
    indent = indented[1].decode() if indented else None
    text = json.dumps(notebook, indent=indent, ensure_ascii=before.isascii())
    return unicode(text + "\n" if before.endswith(b"\n") else text)


def _joined(text: object) -> str:
    """A notebook holds text as a string or as a list of lines."""
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _outputs(cell: Json) -> Iterator[str]:
    outputs = cell.get("outputs")
    for output in outputs if isinstance(outputs, list) else []:
        if not isinstance(output, dict):
            continue
        forms = output["data"] if isinstance(output.get("data"), dict) else {}
        if "ename" in output:
            text = f"{output['ename']}: {output.get('evalue')}"
        elif forms and "text/plain" not in forms:
            text = f"[{', '.join(forms)}, not shown]"
        else:
            text = _joined(forms.get("text/plain") or output.get("text"))
        if len(text) > _LONGEST_OUTPUT:
            text = f"{text[:_LONGEST_OUTPUT]}…"
        yield without_escapes(text).rstrip()
