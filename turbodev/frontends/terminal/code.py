"""Highlighted code and coloured diffs."""

from __future__ import annotations

from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text

from turbodev.text import spelled_out

_THEME = ANSISyntaxTheme(
    {
        ("Comment",): Style(dim=True),
        ("Keyword",): Style(color="magenta"),
        ("Operator", "Word"): Style(color="magenta"),
        ("Name", "Builtin"): Style(color="cyan"),
        ("Name", "Tag"): Style(color="cyan"),
        ("Name", "Function"): Style(bold=True),
        ("Name", "Class"): Style(bold=True),
        ("Literal", "String"): Style(color="green"),
        ("Literal", "Number"): Style(color="cyan"),
        ("Generic", "Inserted"): Style(color="green"),
        ("Generic", "Deleted"): Style(color="red"),
    }
)
_LONGEST = 20_000  # some lexers take far more than linear time


def code(source: str, language: str) -> Text:
    lexer = language if language and len(source) < _LONGEST else "text"
    made = Syntax("", lexer, theme=_THEME).highlight(source + "\n")
    made.remove_suffix("\n")
    made.overflow, made.no_wrap, made.justify, made.tab_size = "fold", False, None, 4
    return made


def diff(source: str, most: int | None = None) -> Text:
    """Of one file, without the two lines that name it."""
    rows = spelled_out(source).split("\n")[2:]
    styles = {"+": "green", "-": "red", "@": "dim"}
    shown = [Text(row, style=styles.get(row[:1], "")) for row in rows[:most]]
    if most and len(rows) > most:
        shown.append(Text(f"… {len(rows) - most} more lines; /diff shows them", style="dim"))
    return Text("\n", overflow="fold", tab_size=4).join(shown or [Text("(no visible change)")])
