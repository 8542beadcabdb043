"""The screen of a capable terminal: one long-lived application under normal scrollback."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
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

from turbodev import paths
from turbodev.text import printable, unicode
from turbodev.ui import drawing
from turbodev.ui.dialogs import Choice, Dialog, Picker
from turbodev.ui.inline import DrawnCursor, Inline
from turbodev.ui.screen import Hooks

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


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError):  # the session's own save reports a full disk
            super().store_string(unicode(string))


class _Suggestions(Completer):
    def __init__(self, screen: LiveScreen) -> None:
        self._screen = screen

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterable[Completion]:
        for found in self._screen.hooks.suggest(document.text_before_cursor):
            yield Completion(
                printable(found.text), -found.replaces, display_meta=printable(found.about)
            )


class LiveScreen:
    def __init__(self) -> None:
        self.hooks = Hooks()
        self._inbox: asyncio.Queue[str | None] = asyncio.Queue()
        self._dialog: Dialog | None = None
        self._above: list[str] = []
        self._asked_to_leave = 0.0
        self._rest_of_answer = ""
        self._draft = Buffer(
            history=_History(paths.data_dir() / "history"),
            completer=_Suggestions(self),
            complete_while_typing=True,
            on_text_changed=self._typed,
            tempfile_suffix=".md",
        )
        self._reply = Buffer(multiline=False, on_text_changed=self._typed)  # to a dialog
        self._app: Application[None] = Application(
            self._layout(),
            style=_STYLE,
            key_bindings=self._keys(),
            erase_when_done=True,
            min_redraw_interval=0.04,
            before_render=self._draw_above,
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.5
        self._inline = Inline(self._app, lambda: bool(self._above))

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
            leaving = time.monotonic() - self._asked_to_leave < 2
            shown = (
                Text("Ctrl-C again to leave", "dim") if leaving else self.hooks.toolbar(self.width)
            )
            return ANSI("".join(drawing.lines(shown, self.width)[:1]))

        above = FormattedTextControl(lambda: ANSI("\n".join(self._above)))
        replying = Condition(lambda: self._replying)
        rows: list[AnyContainer] = [
            Window(above, height=lambda: len(self._above)),
            ConditionalContainer(draft := entry(self._draft), ~replying),
            ConditionalContainer(entry(self._reply), replying),
            search,
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(toolbar), height=1),
            Window(
                height=Dimension(preferred=0)
            ),  # takes the rows that are left when a menu closes
        ]
        return Layout(HSplit(rows), draft)

    @property
    def _replying(self) -> bool:
        return self._dialog is not None and not isinstance(self._dialog, Choice)

    def _draw_above(self, app: Application[None]) -> None:
        width = self.width - 1
        dialog = self._dialog and self._dialog.draw(self._reply.text)
        rows = drawing.lines(dialog, width) if dialog else self.hooks.live(width)
        # What is taller than the screen would scroll off it, and be drawn twice.
        self._above = rows[-max(1, app.output.get_size().rows - 4) :]

    def _typed(self, buffer: Buffer) -> None:
        if isinstance(self._dialog, Choice):
            self._dialog.typed(self._draft.text)
        elif isinstance(self._dialog, Picker):
            self._dialog.place = 0

    def _keys(self) -> KeyBindings:
        keys, normal = KeyBindings(), ~is_searching
        drafting = normal & Condition(lambda: not self._replying)
        picking = Condition(lambda: isinstance(self._dialog, Picker))
        choosing = Condition(lambda: isinstance(self._dialog, Choice) and self._dialog.listening)
        keys.add("enter", filter=normal)(self._enter)
        keys.add("c-c", filter=normal)(self._control_c)
        keys.add("<sigint>")(self._control_c)
        keys.add("<any>", filter=choosing)(self._answer)
        stoppable = Condition(
            lambda: bool(self._dialog or self._draft.complete_state) or self.hooks.is_busy()
        )

        @keys.add("escape", filter=normal & stoppable, eager=True)
        def stop(event: KeyPressEvent) -> None:
            if [press.key for press in event.key_processor.input_queue][:1] == ["c-m"]:
                event.key_processor.input_queue.popleft()  # it was Alt-Enter
                event.current_buffer.insert_text("\n")
            elif self._draft.complete_state:
                self._draft.cancel_completion()
            else:
                self._stop()

        @keys.add("escape", "enter", filter=drafting)
        @keys.add("c-j", filter=drafting)
        def new_line(event: KeyPressEvent) -> None:
            self._draft.insert_text("\n")

        @keys.add("c-g", filter=drafting)
        @keys.add("c-x", "c-e", filter=drafting)
        def edit(event: KeyPressEvent) -> None:
            self._draft.open_in_editor()

        @keys.add("s-tab", filter=drafting & Condition(lambda: not self._draft.complete_state))
        def next_mode(event: KeyPressEvent) -> None:
            self.hooks.next_mode()

        @keys.add("c-d", filter=normal & Condition(lambda: not self._app.current_buffer.text))
        def leave(event: KeyPressEvent) -> None:
            self._stop()
            self._inbox.put_nowait(None)

        @keys.add("c-z")
        def suspend(event: KeyPressEvent) -> None:
            event.app.suspend_to_background(suspend_group=False)

        @keys.add("up", filter=picking)
        @keys.add("down", filter=picking)
        def move(event: KeyPressEvent) -> None:
            assert isinstance(self._dialog, Picker)
            self._dialog.place += 1 if event.key_sequence[0].key == "down" else -1

        return keys

    def _answer(self, event: KeyPressEvent) -> None:
        assert isinstance(self._dialog, Choice)
        if event.data.lower() in self._dialog.choices:
            self._dialog.settle(event.data.lower())
            self._rest_of_answer = {"y": "es", "n": "o", "a": "lways"}.get(event.data.lower(), "")
        elif event.data.isprintable():
            self._draft.insert_text(event.data)

    def _stop(self) -> None:
        if isinstance(self._dialog, Picker):
            self._dialog.settle(None)
        else:
            self.hooks.cancel()

    def _control_c(self, event: KeyPressEvent) -> None:
        if self._dialog or self.hooks.is_busy():
            self._stop()
        elif self._draft.text:
            self._draft.reset()
        elif time.monotonic() - self._asked_to_leave < 2:
            self._inbox.put_nowait(None)
        else:
            self._asked_to_leave = time.monotonic()
            asyncio.get_running_loop().call_later(2.05, self.refresh)

    def _enter(self, event: KeyPressEvent) -> None:
        draft, dialog = self._draft, self._dialog
        for buffer in (draft, self._reply):  # "yes" was typed where "y" was enough
            if buffer.text and buffer.text.lower() == self._rest_of_answer:
                buffer.text = ""
        self._rest_of_answer = ""
        if dialog and self._replying:
            typed = self._reply.text
            if not isinstance(dialog, Picker):
                dialog.settle(typed)
            elif (value := dialog.selected(typed)) is not None:
                dialog.settle(value)
        elif draft.complete_state and (chosen := draft.complete_state.current_completion):
            draft.apply_completion(chosen)
            if chosen.text.startswith("/") or draft.text.startswith("/"):
                self._enter(event)
        elif draft.document.text_before_cursor.endswith("\\"):
            draft.delete_before_cursor()
            draft.insert_text("\n")
        elif line := draft.text.strip("\n").rstrip():
            draft.reset(append_to_history=True)
            self._typed(draft)
            if not self.hooks.take(line):
                self._inbox.put_nowait(line)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def tick() -> None:
            while True:
                await asyncio.sleep(0.1)
                if self._dialog or self.hooks.is_busy():
                    self.refresh()

        def ended(task: asyncio.Task[None]) -> None:
            started.set()
            self._stop()
            self._inbox.put_nowait(None)

        started = asyncio.Event()
        task = asyncio.create_task(self._app.run_async(started.set, set_exception_handler=False))
        task.add_done_callback(ended)
        await started.wait()
        self._app.create_background_task(tick())
        try:
            yield
        finally:
            self.hooks = Hooks()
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
        self._draft.document = Document("\n".join(filter(None, (text, self._draft.text))))

    async def read(self) -> str | None:
        return await self._inbox.get()

    async def _wait(self, dialog: Dialog) -> str | None:
        self._dialog = dialog
        self._app.layout.focus(self._reply if self._replying else self._draft)
        self.refresh()
        try:
            return await dialog.answer
        finally:
            self._dialog = None
            self._reply.reset()
            self._app.layout.focus(self._draft)
            self.refresh()

    async def choose(self, question: str, choices: Mapping[str, str]) -> str:
        dialog = Choice(question, choices)
        dialog.typed(self._draft.text)
        self._inline.bell()
        return await self._wait(dialog) or ""

    async def ask(self, question: str) -> str:
        return (await self._wait(Dialog(question)) or "").strip()

    async def pick(self, title: str, rows: Sequence[tuple[str, str]]) -> str | None:
        return await self._wait(Picker(title, rows))
