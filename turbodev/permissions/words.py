"""One word of a command line: as it was written, and as the program receives it."""

from __future__ import annotations

import re

from msgspec import Struct

from turbodev.regexes import lazy_regex

_PART = lazy_regex(
    r"""
      '(?P<single>[^']*)'
    | \$'(?P<ansi>(?:[^'\\]|\\.)*)'
    | \$?"(?P<double>(?:[^"\\]|\\.)*)"
    | \\(?P<escaped>.)
    | (?P<bare>.)
    """,
    re.VERBOSE | re.DOTALL,
)
_ANSI_ESCAPE = lazy_regex(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r"}
_SUBSTITUTION = lazy_regex(r"\$[\w{(\[@*#?$!-]|`")
_EXPANSION = lazy_regex(r"[*?]|\[.*\]|\{.*(,|\.\.).*\}|^[<>]\(", re.DOTALL)
_ASSIGNMENT = lazy_regex(r"\w+\+?=")


class Word(Struct, frozen=True):
    """`value` has no quotes. Unless `is_literal`, the shell expands it further."""

    written: str
    value: str
    is_literal: bool = True

    @classmethod
    def parse(cls, written: str) -> Word:
        value, unquoted, substitutes = [], [], False
        for part in _PART.finditer(written):
            text = part[str(part.lastgroup)]
            if part.lastgroup == "bare":
                unquoted.append(text)
            elif part.lastgroup == "ansi":
                text = with_escapes_applied(text)
            elif part.lastgroup == "double":
                substitutes |= bool(_SUBSTITUTION.search(re.sub(r"\\.", " ", text)))
                text = re.sub(r'\\([$`"\\])', r"\1", text)
            value.append(text)
        bare = "".join(unquoted)
        expands = substitutes or _SUBSTITUTION.search(bare) or _EXPANSION.search(bare)
        return cls(written, "".join(value), not expands)

    @property
    def is_assignment(self) -> bool:
        return bool(_ASSIGNMENT.match(self.value))

    @property
    def is_option(self) -> bool:
        return self.value.startswith("-")

    @property
    def program(self) -> str:
        """The word as a program's name, without its folder."""
        return self.value.rpartition("/")[2]


Command = tuple[Word, ...]


def with_escapes_applied(text: str) -> str:
    r"""As `$'...'` and `printf` read `\n`, `\x72` and `\162`."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "xu" and len(code) > 1:
            return chr(int(code[1:], 16))
        if code[0] in "01234567":
            return chr(int(code, 8))
        return _ANSI_LETTERS.get(code, code if code in "\\'\"?" else found[0])

    return _ANSI_ESCAPE.sub(character, text)


def values(command: Command) -> list[str]:
    return [word.value for word in command]
