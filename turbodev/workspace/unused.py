"""What other agents keep in a project that turbodev cannot use, so that the user can be told."""

from __future__ import annotations

import os

from turbodev.workspace.documents import Reader, codex_home

_MOST_FILES_NAMED = 2
_RULES_ADVICE = "rules for another agent (to use them, import them in AGENTS.md with @path)"
_CODEX_SETTINGS = "Codex's settings (add its MCP servers with `turbodev mcp add`)"
_IN_THE_PROJECT = {
    ".claude/output-styles": "output styles",
    ".codex/config.toml": _CODEX_SETTINGS,
    ".codex/hooks.json": "Codex's hooks (copy them to .turbodev/hooks.json)",
    ".cursor/rules": "Cursor's rules (to use them, link .turbodev/rules to that folder)",
    ".cursorrules": _RULES_ADVICE,
    ".github/copilot-instructions.md": _RULES_ADVICE,
    ".windsurfrules": _RULES_ADVICE,
}
_IN_CODEX_HOME = {"config.toml": _CODEX_SETTINGS}


def note_other_agents_files(reader: Reader) -> None:
    for folder, known in ((reader.root, _IN_THE_PROJECT), (codex_home(), _IN_CODEX_HOME)):
        for name, what in known.items():
            if os.path.exists(folder / name):
                reader.note_unused(what, folder / name)


def described(reader: Reader, most_files: int | None = _MOST_FILES_NAMED) -> dict[str, str]:
    """For each kind of thing that is not used, a line that says where it was found."""
    lines = {}
    for what, found in reader.unused.items():
        files = list(dict.fromkeys(found))
        named = files[:most_files]
        more = f" and {len(files) - len(named)} more" if len(files) > len(named) else ""
        lines[what] = f"{', '.join(named)}{more}: {what}"
    return lines
