"""Files that are made from the command line's own definition. `make generated` writes them."""

from pathlib import Path

import click
from click.shell_completion import get_completion_class

from turbodev.cli import main

ROOT = Path(__file__).parents[2]
SCRIPTS = {"bash": "turbodev.bash", "zsh": "_turbodev", "fish": "turbodev.fish"}


def help_pages(command=main, parent=None):
    context = click.Context(
        command, parent, command.name, terminal_width=96, **command.context_settings
    )
    yield context.command_path, command.get_help(context)
    for inner in getattr(command, "commands", {}).values():
        yield from help_pages(inner, context)


def contents():
    pages = [f"## {path}\n\n```text\n{text}\n```\n" for path, text in help_pages()]
    head = "# Commands\n\nThis page is the output of `--help`. `make generated` rewrites it.\n"
    files = {ROOT / "docs" / "commands.md": "\n".join([head, *pages])}
    for shell, name in SCRIPTS.items():
        completion = get_completion_class(shell)(main, {}, "turbodev", "_TURBODEV_COMPLETE")
        files[ROOT / "completions" / name] = completion.source().strip() + "\n"
    return files


if __name__ == "__main__":
    for path, text in contents().items():
        path.write_text(text)
