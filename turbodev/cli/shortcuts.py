"""What `turbodev` does when no command is named: `turbodev "fix it"`, `-p` and `-c`."""

from __future__ import annotations

import shlex
import sys

import click

from turbodev.cli.options import DefaultGroup
from turbodev.errors import suggest
from turbodev.regexes import lazy_regex

_LOOKS_LIKE_A_COMMAND = lazy_regex(r"[A-Za-z0-9_:-]*")
# What each spelling of "print the answer and exit" leaves for `ask`.
_PRINT_FLAGS = {"-p": [], "--print": [], "-pc": ["-c"], "-cp": ["-c"]}


class MainGroup(DefaultGroup):
    """A word alone is never taken for a prompt, since it may be a mistyped command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in self.commands and not ctx.resilient_parsing:
            args = self._with_command(ctx, args)
        return super().parse_args(ctx, args)

    def _with_command(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_option = args[0].startswith("-")
        if not is_option and _LOOKS_LIKE_A_COMMAND.fullmatch(args[0]):
            raise click.UsageError(self._no_such_command(args), ctx)
        options = args[: args.index("--")] if "--" in args else args
        for place, word in enumerate(options):
            if word in _PRINT_FLAGS:
                return ["ask", *args[:place], *_PRINT_FLAGS[word], *args[place + 1 :]]
        if is_option:
            return args
        # The REPL would take each line of a pipe for a message of its own.
        return ["chat" if sys.stdin and sys.stdin.isatty() else "ask", *args]

    def _no_such_command(self, args: list[str]) -> str:
        word = args[0].lower()
        # In a word as short as `aks`, two swapped letters are too much for `suggest`.
        swapped = (name for name in self.commands if sorted(name) == sorted(word))
        advice = suggest(next(swapped, word), self.commands)
        if not advice:
            advice = f" To send it to the model, write: turbodev chat {shlex.join(args)}"
        return f"No such command {args[0]!r}.{advice}"
