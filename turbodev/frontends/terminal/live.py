"""The screen of a capable terminal: one long-lived application under normal scrollback."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.layout import (
    AnyContainer,
    ConditionalContainer,
    Dimension,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import ConditionalProcessor, TabsProcessor
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import RenderableType
from rich.text import Text

from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.dialogs import Choice, Dialog, Picker
from turbodev.frontends.terminal.inline import DrawnCursor, Inline, TerminalOutput
from turbodev.frontends.terminal.keyboard import Keyboard
from turbodev.frontends.terminal.screen import Decision, Hooks

_ECHOED_LINES = 12
_PLAIN = "bg:default fg:default"
_STYLE = Style.from_dict(
    {
        "completion-menu": _PLAIN,
        "completion-menu.completion.current": f"{_PLAIN} reverse",
        "completion-menu.meta.completion": f"{_PLAIN} dim",
        "completion-menu.meta.completion.current": f"{_PLAIN} nodim",
        "prompt": "bold ansicyan",
    }
)


class LiveScreen:
    def __init__(self) -> None:
        self._keys = Keyboard()
        self._above: list[str] = []
        self._app: Application[None] = Application(
            self._layout(),
            style=_STYLE,
            key_bindings=self._keys.bindings(),
            output=TerminalOutput.open(),
            erase_when_done=True,
            min_redraw_interval=0.04,
            before_render=self._draw_above,
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.5
        self._inline = Inline(self._app, lambda: bool(self._above))

    @property
    def hooks(self) -> Hooks:
        return self._keys.hooks

    @property
    def width(self) -> int:
        return self._app.output.get_size().columns

    def _layout(self) -> Layout:
        search = SearchToolbar(backward_search_prompt="history: ", ignore_case=True)
        cursor = ConditionalProcessor(DrawnCursor(), Condition(lambda: bool(self._above)))

        def entry(buffer: Buffer) -> Window:
            return Window(
                BufferControl(
                    buffer,
                    [TabsProcessor(char1=" ", char2=" "), cursor],
                    search_buffer_control=search.control,
                    preview_search=True,
                ),
                height=Dimension(min=1, max=10),
                dont_extend_height=True,
                wrap_lines=True,
                get_line_prefix=lambda line, wrap: [
                    ("class:prompt", "  " if line or wrap else "> ")
                ],
            )

        def toolbar() -> ANSI:
            leaving = self._keys.about_to_leave
            shown = (
                Text("Ctrl-C again to leave", "dim") if leaving else self.hooks.toolbar(self.width)
            )
            return ANSI("".join(drawing.lines(shown, self.width)[:1]))

        above = FormattedTextControl(lambda: ANSI("\n".join(self._above)))
        replying = Condition(lambda: self._keys.replying)
        rows: list[AnyContainer] = [
            Window(above, height=lambda: len(self._above)),
            ConditionalContainer(draft := entry(self._keys.draft), ~replying),
            ConditionalContainer(entry(self._keys.reply), replying),
            search,
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(toolbar), height=1),
            Window(
                height=Dimension(preferred=0)
            ),  # takes the rows that are left when a menu closes
        ]
        return Layout(HSplit(rows), draft)

    def _draw_above(self, app: Application[None]) -> None:
        if isinstance(self._keys.dialog, Choice) and not self._keys.replying:
            # It opens here, so that no key can answer a question that has not been drawn.
            self._keys.dialog.open_after_pause()
            self._focus()
        width = self.width - 1
        dialog = self._keys.dialog and self._keys.dialog.draw(self._keys.reply.text)
        rows = drawing.lines(dialog, width) if dialog else self.hooks.live(width)
        # What is taller than the screen would scroll off it, and be drawn twice.
        self._above = rows[-max(1, app.output.get_size().rows - 4) :]

    @asynccontextmanager
    async def running(self, hooks: Hooks) -> AsyncIterator[None]:
        async def tick() -> None:
            while True:
                await asyncio.sleep(0.1)
                if self._keys.dialog or self.hooks.is_busy():
                    self.refresh()

        def ended(task: asyncio.Task[None]) -> None:
            started.set()
            self._keys.stop()
            self._keys.inbox.put_nowait(None)

        self._keys.hooks, started = hooks, asyncio.Event()
        task = asyncio.create_task(self._app.run_async(started.set, set_exception_handler=False))
        task.add_done_callback(ended)
        await started.wait()
        self._app.create_background_task(tick())
        try:
            yield
        finally:
            self._keys.hooks = Hooks()
            with suppress(EOFError, OSError):  # the terminal has gone
                if self._app.is_running and not self._app.is_done:
                    self._app.exit()
                await task
                self._inline.flush()

    def print(self, *renderables: RenderableType) -> None:
        self._inline.print(
            [row for part in renderables for row in drawing.lines(part, self.width - 1) or [""]]
        )

    def echo(self, line: str) -> None:
        rows = line.split("\n")
        if len(rows) > _ECHOED_LINES:
            rows[_ECHOED_LINES - 1 :] = [f"… {len(rows) - _ECHOED_LINES + 1} more lines"]
        self.print(drawing.said("\n".join(row[:2000] for row in rows)))

    def refresh(self) -> None:
        self._app.invalidate()

    def give_back(self, text: str) -> None:
        self._keys.draft.document = Document("\n".join(filter(None, (text, self._keys.draft.text))))

    async def read(self) -> str | None:
        return await self._keys.inbox.get()

    def _focus(self) -> None:
        self._app.layout.focus(self._keys.reply if self._keys.replying else self._keys.draft)

    async def _wait(self, dialog: Dialog) -> str | None:
        self._keys.dialog = dialog
        self._focus()
        self.refresh()
        try:
            return await dialog.answer
        finally:
            self._keys.dialog = None
            self._keys.reply.reset()
            self._focus()
            self.refresh()

    async def decide(self, question: str, choices: Mapping[str, str]) -> Decision:
        dialog = Choice(question, choices)
        dialog.draft_changed(self._keys.draft.text)
        self._app.output.bell()
        return Decision.from_line(await self._wait(dialog) or "", choices)

    async def choose(self, question: str, choices: Mapping[str, str]) -> str:
        decision = await self.decide(question, choices)
        if decision.reason:
            self.give_back(decision.reason)
        return decision.key

    async def ask(self, question: str) -> str:
        return (await self._wait(Dialog(question)) or "").strip()

    async def pick(self, title: str, rows: Sequence[tuple[str, str]]) -> str | None:
        return await self._wait(Picker(title, rows))
