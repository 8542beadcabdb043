"""From a session's settings to its sandbox. A session without one loads none of its code."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import paths
from turbodev.config.settings import Settings
from turbodev.errors import UsageError
from turbodev.execution.shell import Shell
from turbodev.session.launch import Launch

if TYPE_CHECKING:
    from turbodev.execution.sandbox.layout import Allowances


async def confine(shell: Shell, launch: Launch) -> None:
    """Raises UsageError if the settings ask for a sandbox, and there can be none."""
    settings, workspace = launch.settings, launch.workspace
    allowances = _allowances(settings, workspace.added_folders) if settings.sandbox else None
    try:
        await shell.confine(paths.working_root(workspace.root, workspace.cwd), allowances)
    except UsageError as error:
        if launch.options.get("sandbox"):
            raise
        raise UsageError(f"{error} To go on without a sandbox, pass --no-sandbox.") from None


async def why_unavailable(root: Path, settings: Settings) -> str:
    """Tries a sandbox for the project. Empty if it works."""
    shell = Shell("", lambda text: None)
    try:
        await shell.confine(root, _allowances(settings))
    except UsageError as error:
        return str(error)
    finally:
        await shell.close()
    return ""


def _allowances(settings: Settings, added_folders: Sequence[Path] = ()) -> Allowances:
    from turbodev.execution.sandbox.layout import Allowances

    return Allowances(
        network=settings.sandbox_network,
        writable=(*settings.sandbox_writable, *map(str, added_folders)),
        readable=settings.sandbox_readable,
        variables=settings.sandbox_variables,
    )
