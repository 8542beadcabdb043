"""From the command line's options to a store, a session, settings and a workspace."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from turbodev import paths
from turbodev.config.file import Layer
from turbodev.config.load import Loaded, load
from turbodev.config.settings import Settings
from turbodev.errors import UsageError
from turbodev.permissions import trust
from turbodev.providers.base import Provider
from turbodev.store.database import Database
from turbodev.store.log import Log
from turbodev.workspace.project import Workspace

SAVED = ("model", "mode", "effort", "limit", "session_cap")


@dataclass(frozen=True)
class Options:
    flags: Layer = field(default_factory=dict)
    cwd: str | None = None
    trust: bool = False

    def folder(self) -> Path:
        try:
            folder = Path(self.cwd or ".").expanduser().resolve()
        except (OSError, RuntimeError):
            raise UsageError("The working folder is gone. Change to one that exists.") from None
        if not os.path.isdir(folder):
            raise UsageError(f"--cwd {self.cwd} is not a folder.")
        return folder

    def root(self) -> Path:
        return paths.project_root(self.folder())


@dataclass(frozen=True)
class Launch:
    options: Options
    log: Log
    loaded: Loaded
    workspace: Workspace
    notices: tuple[str, ...]
    own_model: str  # of the settings, whatever the session or the mode says

    @property
    def settings(self) -> Settings:
        return self.loaded.settings

    @property
    def withheld(self) -> list[str]:
        """What the project asks for, and gets only once it is trusted."""
        return list(dict.fromkeys([*self.loaded.withheld, *self.workspace.reader.withheld]))

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys([*self.loaded.problems, *self.workspace.reader.problems]))


def prepare(options: Options, db: Database, log: Log | None = None) -> Launch:
    """With no log, the session is a new one."""
    cwd, notices = options.folder(), []
    if log and log.is_stored and not options.cwd and log.project != str(options.root()):
        if not os.path.isdir(log.project):
            raise UsageError(f"This session's folder, {log.project}, is gone. Pass --cwd FOLDER.")
        cwd = Path(log.project)
        notices.append(f"This session works in {paths.shown(cwd)}.")
    root = paths.project_root(cwd)
    log = log or Log(db, str(root))
    trusted = options.trust or trust.is_trusted(db, root)
    workspace = Workspace(cwd, trusted)
    given = {key: value for key, value in options.flags.items() if value is not None}
    loaded = load(root, given, trusted)
    own_model = loaded.settings.model
    saved = {key: log.state[key] for key in SAVED if key in log.state and key not in given}
    if "model" in saved and log.state.get("provider") != loaded.settings.provider:
        was = f"{saved.pop('model')} through {log.state.get('provider')}"
        notices.append(f"This session used {was}; pass --provider to use that again.")
    if saved.get("mode", "edit") not in workspace.modes:
        notices.append(f"The mode {saved['mode']} is gone, so this session is in read mode.")
        saved["mode"] = "read"
    if saved:
        loaded = load(root, saved | given, trusted)
    mode = workspace.mode(loaded.settings.mode)
    if mode.model and "model" not in given and ("mode" in given or not log.is_stored):
        loaded = load(root, saved | given | {"model": mode.model}, trusted)
    if saved.get("session_cap", "") is None:  # /budget off
        loaded = replace(loaded, settings=replace(loaded.settings, session_cap=None))
    workspace.rules(mode.name)  # read now, so that their problems are among those shown
    return Launch(options, log, loaded, workspace, tuple(notices), own_model)


def connect(settings: Settings) -> Provider:
    if settings.provider == "embedded":
        from turbodev.providers.embedded import EmbeddedProvider

        return EmbeddedProvider()
    from turbodev.providers.remote import RemoteProvider

    return RemoteProvider(settings)
