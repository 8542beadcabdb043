"""The hooks that the user and the project have set up, in the format of Claude Code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from turbodev import paths
from turbodev.config.file import line_of
from turbodev.errors import UsageError, suggest
from turbodev.messages import Json
from turbodev.text import one_line
from turbodev.workspace import claude_settings, hook_scripts
from turbodev.workspace.documents import Reader, claude_home, folders_down, parse_json

HookEvent = Literal[
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse",
    "PostToolUseFailure", "Notification", "SubagentStart", "SubagentStop", "Stop", "StopFailure",
    "PreCompact", "PostCompact", "SessionEnd",
]  # fmt: skip
EVENTS: tuple[HookEvent, ...] = get_args(HookEvent)

# Each hook finds its event in this variable. A turbodev that finds it there runs no hooks, since a
# Stop hook that runs `turbodev ask` would otherwise start itself without end.
EVENT_VARIABLE = "TURBODEV_HOOK"
MOST_HOOKS_IN_A_FILE = 200
MOST_COMMAND_CHARACTERS = 30_000

_DEFAULT_SECONDS = 600.0
_SHORTER_DEFAULT_SECONDS = {"UserPromptSubmit": 30.0, "SessionEnd": 1.5}
_MOST_SECONDS = 24 * 60 * 60.0
_MOST_SECONDS_AT_THE_END = 60.0
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")
_OTHER_TYPES = ("http", "mcp_tool", "prompt", "agent")
_KEYS = {"type", "command", "args", "timeout", "if", "async", "asyncRewake", "statusMessage"}
_KEYS_WITHOUT_EFFECT = {"shell", "once", "description"}
_LIST_OF_NAMES = re.compile(r"[\w ,|-]+")
_NAME_WIDTH = 60


@dataclass(frozen=True)
class Hook:
    """A command that runs at an event. Two that are equal run once, wherever they were written."""

    event: HookEvent
    command: str
    args: tuple[str, ...] | None = None  # if given, `command` is a program, and no shell runs
    in_background: bool = False
    matcher: str = field(default="", compare=False)
    condition: str = field(default="", compare=False)  # a permission rule that a call must fit
    seconds: float = field(default=_DEFAULT_SECONDS, compare=False)
    activity: str = field(default="", compare=False)  # shown while it runs
    source: Path = field(default=Path(), compare=False)
    is_projects: bool = field(default=False, compare=False)
    # The project's scripts that it runs, each with its digest when the session started.
    scripts: dict[Path, str] = field(default_factory=dict, compare=False)

    @property
    def line(self) -> str:
        return " ".join((self.command, *(self.args or ())))

    @property
    def name(self) -> str:
        return f"{self.event} hook `{one_line(self.line, _NAME_WIDTH)}`"

    def matches(self, names: Sequence[str]) -> bool:
        """`names` are Claude Code's name for something, and then other spellings of it."""
        if not self.matcher:
            return True
        if _LIST_OF_NAMES.fullmatch(self.matcher):
            wanted = {name.strip().lower() for name in re.split("[|,]", self.matcher)}
            return any(name.lower() in wanted for name in names)
        return any(re.search(self.matcher, name) for name in names)


@dataclass(frozen=True)
class HookList:
    """The hooks of a session."""

    active: list[Hook] = field(default_factory=list)
    withheld: list[Hook] = field(default_factory=list)  # until the user trusts the project


def project_files(root: Path) -> list[Path]:
    return [*claude_settings.project_files(root), root / ".turbodev/hooks.json"]


def load(reader: Reader, cwd: Path) -> HookList:
    hooks = HookList()
    if os.environ.get(EVENT_VARIABLE):
        return hooks
    own_files = [claude_home() / "settings.json", paths.config_dir() / "hooks.json"]
    disabled_by: Path | None = None
    for path in dict.fromkeys([*own_files, *project_files(reader.root)]):
        file = _HookFile(reader, path)
        if reader.is_foreign(path):
            for hook in file.hooks:  # in full, since the user is asked to vouch for it
                line = " ⏎ ".join(hook.line.split("\n"))
                reader.withheld.append(f"the {hook.event} hook `{line}` in {reader.shown(path)}")
            hooks.withheld.extend(file.hooks)
            continue
        hooks.active.extend(file.hooks)
        if file.disables_all is not None:
            disabled_by = path if file.disables_all else None
    for folder in folders_down(reader.root, cwd)[1:]:
        for path in project_files(folder):
            if path not in own_files and _HookFile(reader, path).hooks:
                reader.note_unused("hooks below the project's root", path)
    if disabled_by and hooks.active:
        reader.note_unused("any hook, since disableAllHooks is true", disabled_by)
        hooks.active.clear()
    return hooks


def scripts_of_project(root: Path) -> list[Path]:
    """The files that the project's hooks run. To trust the hooks is to trust these as well."""
    reader = Reader(root, trusted=True)
    hooks = (hook for path in project_files(root) for hook in _HookFile(reader, path).hooks)
    return sorted({script for hook in hooks for script in hook.scripts})


class _HookFile:
    """Reads one file. A hook that is written wrongly is reported, and the others are kept."""

    def __init__(self, reader: Reader, path: Path) -> None:
        self._reader, self._path = reader, path
        self._text = reader.text(path) if os.path.isfile(path) else ""
        document = self._document()
        disables_all = document.get("disableAllHooks")
        self.disables_all = disables_all if isinstance(disables_all, bool) else None
        self.hooks = list(self._hooks_in(document))

    def _document(self) -> Json:
        is_only_hooks = self._path.name == "hooks.json"
        try:
            document = parse_json(self._path, self._text)
            if not isinstance(document, dict):
                raise UsageError(f'{paths.shown(self._path)}:1: expected {{"hooks": {{...}}}}.')
        except UsageError as error:
            if is_only_hooks:  # claude_settings.py reports a broken file of settings
                self._reader.problems.append(f"{error} Its hooks do not run until it is mended.")
            return {}
        for key in document if is_only_hooks else ():
            if key not in ("hooks", "disableAllHooks", "description", "$schema"):
                self._report(key, f'{key} is not read here. Write {{"hooks": {{EVENT: [...]}}}}.')
        return document

    def _hooks_in(self, document: Json) -> Iterator[Hook]:
        by_event = document.get("hooks") or {}
        if not isinstance(by_event, dict):
            self._report("hooks", 'write {"hooks": {EVENT: [...]}}. No hook of this file runs.')
            return
        count = 0
        for written, groups in by_event.items():
            if not (event := self._event(written)):
                continue
            for matcher, handler in self._handlers(written, groups):
                count += 1
                if count > MOST_HOOKS_IN_A_FILE:
                    self._report(written, f"only the first {MOST_HOOKS_IN_A_FILE} hooks run.")
                    return
                try:
                    if hook := self._hook(event, matcher, handler):
                        yield hook
                except ValueError as error:
                    self._report(written, f"a {event} hook is left out: {error}.")

    def _event(self, written: str) -> HookEvent | None:
        plain = re.sub(r"[\s_-]", "", written).lower()
        event = next((event for event in EVENTS if event.lower() == plain), None)
        if event is None:
            name = one_line(written, _NAME_WIDTH)
            what = f"hooks for {name}, which is no event of turbodev's.{suggest(name, EVENTS)}"
            self._reader.note_unused(what.removesuffix("."), self._path)
        return event

    def _handlers(self, written: str, groups: object) -> Iterator[tuple[object, Json]]:
        for group in _as_list(groups):
            # A command may also stand directly in the event's list.
            handlers = _as_list(group.get("hooks", group)) if isinstance(group, dict) else [group]
            for handler in handlers:
                if isinstance(handler, dict):
                    yield group.get("matcher"), handler
                else:
                    shape = '{"hooks": [{"type": "command", "command": "..."}]}'
                    self._report(written, f"a {written} hook is left out: write it as {shape}.")

    def _hook(self, event: HookEvent, matcher: object, handler: Json) -> Hook | None:
        """None for a kind of hook that turbodev lacks. Raises ValueError for a mistake."""
        kind = str(handler.get("type", "command")).lower()
        if kind in _OTHER_TYPES or handler.get("shell", "bash") != "bash":
            what = f"of the type {kind}" if kind in _OTHER_TYPES else "for a shell other than bash"
            self._reader.note_unused(f"hooks {what}", self._path)
            return None
        if kind != "command":
            raise ValueError('its `type` must be "command"')
        if unknown := sorted(handler.keys() - _KEYS - _KEYS_WITHOUT_EFFECT - {"matcher"}):
            self._reader.note_unused(f"{', '.join(unknown)} in a hook", self._path)
        command, args = _command(handler)
        hook = Hook(
            event,
            command,
            args,
            in_background=True in (handler.get("async"), handler.get("asyncRewake")),
            matcher="" if event in _WITHOUT_MATCHER else _matcher(handler.get("matcher", matcher)),
            seconds=_seconds(event, handler.get("timeout")),
            activity=one_line(str(handler.get("statusMessage") or ""), _NAME_WIDTH),
            source=self._path,
        )
        root = self._reader.root
        if written := handler.get("if"):
            if not (rule := claude_settings.translated(str(written), root, root)):
                self._reader.note_unused(f"a hook that is only for {written}", self._path)
                return None
            hook = replace(hook, condition=rule)
        if self._reader.is_users_own(self._path):
            return hook
        return replace(hook, is_projects=True, scripts=hook_scripts.run_by(command, args, root))

    def _report(self, key: str, problem: str) -> None:
        where = f"{paths.shown(self._path)}:{line_of(self._text, key)}"
        self._reader.problems.append(f"{where}: {problem}")


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _command(handler: Json) -> tuple[str, tuple[str, ...] | None]:
    command, args = handler.get("command"), handler.get("args")
    if not isinstance(command, str) or not command.strip():
        raise ValueError("it needs a `command`, as a string")
    if args is not None and not (isinstance(args, list) and all(isinstance(a, str) for a in args)):
        raise ValueError("`args` must be a list of strings")
    line = " ".join([command, *(args or ())])
    if len(line) > MOST_COMMAND_CHARACTERS:
        raise ValueError(
            f"its command has over {MOST_COMMAND_CHARACTERS:,} characters. Use a script"
        )
    if re.search("[\0\ud800-\udfff]", line):
        raise ValueError("its command holds a character that no command can hold")
    return command, None if args is None else tuple(args)


def _matcher(written: object) -> str:
    if not isinstance(written, str | None):
        raise ValueError('its `matcher` must be a string, such as "Edit|Write"')
    matcher = (written or "").strip()
    if matcher == "*":
        return ""
    try:
        re.compile(matcher)
    except (re.error, RecursionError, OverflowError) as error:
        shown = one_line(matcher, _NAME_WIDTH)
        raise ValueError(f"its matcher {shown} is no regular expression ({error})") from None
    return matcher


def _seconds(event: HookEvent, written: object) -> float:
    if written is None:
        return _SHORTER_DEFAULT_SECONDS.get(event, _DEFAULT_SECONDS)
    try:
        seconds = float(str(written))
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise ValueError("its `timeout` must be a number of seconds, above zero")
    return min(seconds, _MOST_SECONDS_AT_THE_END if event == "SessionEnd" else _MOST_SECONDS)
