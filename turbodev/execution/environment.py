"""The shell and the environment that commands and servers get."""

from __future__ import annotations

import os
import shutil

from turbodev.config.profiles import ALL_KEY_VARIABLES

# A shorter key is a placeholder such as "none", which other values may hold by chance.
_SHORTEST_REAL_KEY = 9

# Nobody is there to answer a prompt, close an editor or turn a page.
UNATTENDED = {
    # `true` accepts the message that git has prepared. Where there is none, git gives up.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "PAGER": "cat",
    "TERM": "dumb",
    "NO_COLOR": "1",
}


def shell_argv(script: str) -> list[str]:
    """Runs a script with bash, or with sh on a system that lacks it."""
    return [shutil.which("bash") or "/bin/sh", "-c", script]


def without_provider_keys(key: str = "") -> dict[str, str]:
    """This process's environment, less the providers' variables and any that holds `key`."""
    is_real = len(key) >= _SHORTEST_REAL_KEY
    return {
        name: value
        for name, value in os.environ.items()
        if name not in ALL_KEY_VARIABLES and not (is_real and key in value)
    }
