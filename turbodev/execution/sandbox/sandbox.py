"""A session's sandbox: one for all its commands, so that they share servers and temporary files."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from turbodev import paths
from turbodev.errors import UsageError
from turbodev.execution.keeper import can_refuse_socket_files
from turbodev.execution.processes import Keeper, Process, Program
from turbodev.execution.sandbox import caches, machine, obstacles, repository
from turbodev.execution.sandbox.bounds import Access, Bounds, real
from turbodev.execution.sandbox.layout import Allowances, Layout
from turbodev.execution.sandbox.protection import Placeholders, State, Watch, state_of

if sys.platform == "darwin":
    from turbodev.execution.sandbox import seatbelt as system
else:
    from turbodev.execution.sandbox import bubblewrap as system

_TMP = Path("/tmp")


class Sandbox:
    """A place whose programs keep within `bounds`. It never runs one unconfined instead."""

    def __init__(
        self, root: Path, allowances: Allowances, tell_user: Callable[[str], None]
    ) -> None:
        """Raises UsageError if there can be no sandbox for this project. Touches nothing."""
        self._layout = Layout(root, allowances)
        self._program = _find_program(self._layout.writable)
        self._tell_user = tell_user
        self.log_folder = self._layout.logs
        self.bounds = Bounds(self._layout.temp, allowances.network)  # `open` adds the rules
        self._keeper: Keeper | None = None
        self._placeholders = Placeholders(self._layout.root)
        self._watch = Watch(())
        self._sockets: dict[Path, State] = {}
        self._may_have_written = False  # whether a command has run since the last look
        self._notes: list[str] = []
        self._told: set[str] = set()
        self._starting = asyncio.Lock()

    async def open(self) -> None:
        """Starts the sandbox and tries it. Raises UsageError, having closed it, if that fails."""
        try:
            with open(os.devnull, "r+b") as nothing:
                fd = nothing.fileno()
                trial = Program(["/bin/sh", "-c", ""], self._layout.root, {}, fd, fd, fd)
                process = await self.start(trial)
            await process.gone.wait()
            self._may_have_written = False
        except BaseException as error:
            await self.close()
            if not isinstance(error, OSError):
                raise
            cause = str(error) if error.filename else str(error.strerror).rstrip(".")
            raise UsageError(
                f"The sandbox could not start: {cause}. {system.HOW_TO_MEND}"
            ) from None

    async def start(self, program: Program) -> Process:
        layout = self._layout
        env = machine.environment(
            program.env, self.bounds, layout.cache, kept=layout.allowances.variables
        )
        caches.note_use(layout.cache)
        async with self._starting:
            self._take_out_planted()
            program = replace(program, env=env)
            if self._keeper and not self._is_outdated(self._keeper):
                return await self._start_in(self._keeper, program)
            while True:
                try:
                    return await self._start_in(await self._restart(), program)
                except ChildProcessError:
                    # Bubblewrap fails if a socket that it is to cover goes away while it starts.
                    if all(state_of(path) == state for path, state in self._sockets.items()):
                        raise

    def seen_from_outside(self, written: str) -> str:
        """Commands have a /tmp of their own. This gives the real place of a path in it."""
        path = Path(os.path.normpath(written))
        if not (system.HAS_OWN_TMP and _TMP in path.parents and self.bounds.hides(_TMP)):
            return written
        name = path.relative_to(_TMP)
        own = self._layout.temp / name
        # The project may be in the real /tmp, and then commands see it under the same name.
        is_in_real_tmp = os.path.lexists(_TMP / name.parts[0])
        return written if is_in_real_tmp and not os.path.isfile(own) else str(own)

    async def _start_in(self, keeper: Keeper, program: Program) -> Process:
        self._may_have_written = True
        return await keeper.start(program)

    def _is_outdated(self, keeper: Keeper) -> bool:
        # A file that is replaced from outside, as `git config` does, loses its protection.
        if self._watch.changed():
            return True
        # Some other program's new socket is no reason to end the background commands.
        if keeper.is_busy:
            return False
        return bool(self._reachable_sockets().items() - self._sockets.items())

    async def _restart(self) -> Keeper:
        if self._keeper and self._keeper.is_busy:
            self._note(
                "A protected file has changed, so the sandbox was started anew to protect it. "
                "That ended its background commands."
            )
        await self._stop()
        self._layout.make_folders()
        if system.NEEDS_PLACEHOLDERS:
            self._placeholders.make()
        self.bounds, protected = await asyncio.to_thread(self._layout.survey)
        self._watch = Watch(protected)
        self._sockets = self._reachable_sockets()
        masked = self.bounds.rules | dict.fromkeys(self._sockets, Access.HIDDEN)
        wrapper = system.command(
            self._program, replace(self.bounds, rules=masked), self._layout.filler
        )
        self._keeper = Keeper(wrapper, own_sockets_only=True)
        return self._keeper

    def _reachable_sockets(self) -> dict[Path, State]:
        """Socket files to cover up, on a Linux that is too old to refuse them by itself."""
        if can_refuse_socket_files():
            return {}
        # With the network on, the list also has the commands' own sockets, where they can write.
        reachable = {Access.READ} if self.bounds.network else {Access.READ, Access.WRITE}
        sockets = filter(_is_socket, map(real, machine.listening_sockets()))
        return {path: state_of(path) for path in sockets if self.bounds.access(path) in reachable}

    def _take_out_planted(self) -> None:
        if not self._may_have_written:
            return
        self._may_have_written = bool(self._keeper and self._keeper.is_busy)
        for path in self._watch.planted():
            if path.name == ".git" and os.path.lexists(path):
                for part in repository.planted_in_new(path.parent):
                    self._take_out(part)
            else:
                self._take_out(path)

    def _take_out(self, path: Path) -> None:
        kept = self.log_folder / f"refused-{os.urandom(2).hex()}-{path.name}"
        name = paths.shown(path, self._layout.root)
        try:
            was_there = self._watch.take_out(path, kept)
        except OSError as error:
            self._note(f"A sandboxed command changed {name}. Check it, for that stays: {error}.")
            return
        where = f" What was there is now in {kept}." if was_there else ""
        self._note(f"The sandbox does not let a command change {name}, and took that back.{where}")

    def _note(self, text: str) -> None:
        self._notes.append(text)
        self._tell_user(text)

    def review(self, output: str, failed: bool) -> list[str]:
        self._take_out_planted()
        reasons = obstacles.explain(output, failed, self.bounds, self._layout.root)
        for reason in reasons:
            if reason not in self._told:  # the model needs it each time, and the user once
                self._told.add(reason)
                self._tell_user(reason)
        if reasons:
            self._notes += [*reasons, obstacles.WAY_OUT]
        notes, self._notes = self._notes, []
        return notes

    async def _stop(self) -> None:
        keeper, self._keeper = self._keeper, None
        try:
            if keeper:
                await keeper.close()
        finally:
            self._take_out_planted()
            self._watch.close()

    async def close(self) -> None:
        try:
            await self._stop()
        finally:
            self._placeholders.remove()
            shutil.rmtree(self._layout.temp, ignore_errors=True)
            with suppress(OSError):
                self.log_folder.rmdir()  # unless there are logs in it


def _find_program(writable: list[Path]) -> str:
    """A program in a writable folder could have come with the project, or from a command."""
    trusted = [
        folder
        for folder in filter(os.path.isabs, os.get_exec_path())
        if not any(real(folder).is_relative_to(place) for place in writable)
    ]
    if found := shutil.which(system.PROGRAM, path=os.pathsep.join(trusted) or os.defpath):
        return found
    raise UsageError(
        f"The sandbox needs {system.PROGRAM}, which was not found. {system.HOW_TO_INSTALL}"
    )


def _is_socket(path: Path) -> bool:
    return os.path.exists(path) and path.is_socket()  # the first is false if it may not be seen
