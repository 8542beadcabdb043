"""`turbodev doctor`: checks each part, and says how to mend what is wrong. It calls no model."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from contextlib import contextmanager

from rich.text import Text

from turbodev import figures, paths
from turbodev.config.file import keys_file
from turbodev.config.load import NOT_SET_UP
from turbodev.context.limits import resolve
from turbodev.errors import ProviderError, TurbodevError
from turbodev.frontends.terminal import drawing
from turbodev.providers.remote import RemoteProvider
from turbodev.session.launch import Launch, connect, prepare
from turbodev.session.options import Options
from turbodev.store.database import Database
from turbodev.text import count_of
from turbodev.tools.mcp_hub import Hub

_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "fail": ("✗", "red")}


class Doctor:
    def __init__(self) -> None:
        self.healthy = True

    def _say(self, result: str, part: str, message: str) -> None:
        self.healthy &= result != "fail"
        drawing.show(
            drawing.marked(Text.assemble(_MARKS[result], f" {part:8}"), drawing.text(message))
        )

    @contextmanager
    def _checking(self, part: str) -> Iterator[None]:
        try:
            yield
        except TurbodevError as error:
            self._say("fail", "key" if error.kind == "auth" else part, str(error))

    async def examine(self, options: Options) -> None:
        with self._checking("store"):
            db = Database()
            if (verdict := db.rows("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise db.damaged(verdict)
            self._say(
                "ok", "store", f"{paths.shown(db.path)}, {figures.size(db.path.stat().st_size)}"
            )
        if not self.healthy:
            return
        with self._checking("settings"):
            launch = prepare(options, db)
            self._settings(launch)
            with self._checking("server"):
                await self._provider(launch)
            await self._servers(launch)

    def _settings(self, launch: Launch) -> None:
        for problem in launch.problems:
            self._say("fail", "settings", problem)
        if not launch.problems:
            self._say(
                "ok",
                "settings",
                f"provider {launch.settings.provider}, mode {launch.settings.mode}",
            )
        if launch.withheld:
            self._say(
                "note", "trust", f"`turbodev trust` would enable: {'; '.join(launch.withheld)}"
            )
        for line in launch.unused:
            self._say("note", "unused", line)
        if keys_file().exists() and keys_file().stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            self._say(
                "fail", "key", f"Others can read it. Run: chmod 600 {paths.shown(keys_file())}"
            )

    async def _provider(self, launch: Launch) -> None:
        if not launch.loaded.is_set_up:
            raise ProviderError(NOT_SET_UP, "auth")
        model, settings = connect(launch.settings), launch.settings
        try:
            if isinstance(model, RemoteProvider):
                await model.check_key()
                self._say("ok", "server", settings.base_url)
                self._say("ok", "key", "accepted" if settings.api_key else "none is needed")
            info = await resolve(model, settings.model, settings, launch.log.db)
            await model.check(info.id)
        finally:
            await model.close()
        window = f"{figures.tokens(info.window)} window"
        guess = f' (a guess: set `window` under [models."{info.id}"])' * info.guessed
        tools = "can call tools" if info.tools else "chat only"
        self._say(
            "note" if guess or not info.tools else "ok",
            "model",
            f"{info.id}, {window}{guess}, {tools}",
        )

    async def _servers(self, launch: Launch) -> None:
        hub = Hub(launch.workspace.servers, launch.workspace.root, lambda event: None)
        try:
            for name in hub.links:
                hub.start(name)
            await hub.settle(30)
            for name, link in hub.links.items():
                if link.state == "ready":
                    self._say("ok", "MCP", f"{name}: {count_of(len(link.tools), 'tool')}")
                else:
                    cause = link.problem or "no answer in 30 s."
                    self._say(
                        "fail",
                        "MCP",
                        f"{name}: {cause} Check it in {paths.shown(link.server.source)}.",
                    )
            if not hub.links:
                self._say("ok", "MCP", "no servers")
        finally:
            await hub.close()
