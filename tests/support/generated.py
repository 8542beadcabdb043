"""The command reference, made from --help. `make generated` writes it."""

from pathlib import Path

import click

from turbodev.cli import main

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs" / "commands.md"


def help_pages(command=main, parent=None):
    context = click.Context(
        command, parent, command.name, terminal_width=96, **command.context_settings
    )
    yield context.command_path, command.get_help(context)
    for inner in getattr(command, "commands", {}).values():
        yield from help_pages(inner, context)


def reference():
    pages = [f"## {path}\n\n```text\n{text}\n```\n" for path, text in help_pages()]
    head = "# Commands\n\nThis page is the output of `--help`. `make generated` rewrites it.\n"
    return "\n".join([head, *pages])


if __name__ == "__main__":
    REFERENCE.write_text(reference())
