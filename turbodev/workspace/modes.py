"""Modes: the three built in, and Markdown files that add more."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from turbodev.config import settings
from turbodev.errors import suggest
from turbodev.workspace.documents import Document, Reader

Effect = Literal["read", "edit", "run"]  # what a tool may do

_RULE_LISTS = ("allow", "ask", "deny")
_KEYS = ("name", "description", "model", "tools", "permissions", *_RULE_LISTS)


@dataclass(frozen=True)
class Mode:
    """A way of working: a prompt, the tools on offer, and rules for their calls."""

    name: str
    description: str
    prompt: str = ""
    effects: tuple[Effect, ...] = ("read", "edit", "run")
    tools: tuple[str, ...] | None = None  # by name; None for all that have one of the effects
    model: str = ""
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def offers(self, tool: str, effect: Effect) -> bool:
        return effect in self.effects and (self.tools is None or tool in self.tools)


BUILT_IN = (
    Mode("edit", "Reads, edits and runs commands"),
    Mode(
        "plan",
        "No edits; commands ask",
        "You are in plan mode. Change nothing, not through commands either. Study the code, then "
        "give a plan: the files, the steps in order, the risks, and how to test it.",
        effects=("read", "run"),
        ask=("bash", "mcp"),
    ),
    Mode(
        "read",
        "Reading only",
        "You are in read mode: you can read and search, and nothing else.",
        effects=("read",),
    ),
)


def load(reader: Reader, known_tools: Sequence[str]) -> dict[str, Mode]:
    modes = {mode.name: mode for mode in BUILT_IN}
    for folder in reader.homes("modes"):
        for document in reader.documents(folder):
            name = document.path.stem.lower()
            if reader.is_foreign(document.path) and name in modes:
                reader.withheld.append(f"its own version of the mode {name}")
            elif mode := _mode(reader, name, document, known_tools):
                modes[name] = mode
    return modes


def _items(value: object) -> list[str]:
    """A YAML list, or one line with commas between the items."""
    if isinstance(value, list):
        return [str(item) for item in value]
    return [
        item.strip() for item in re.findall(r"(?:[^,(]|\([^)]*\))+", str(value)) if item.strip()
    ]


def _mode(reader: Reader, name: str, document: Document, known_tools: Sequence[str]) -> Mode | None:
    fields = dict(document.fields)
    if isinstance(fields.get("permissions"), dict):
        fields |= {key.lower(): value for key, value in fields.pop("permissions").items()}
    for key in sorted(fields.keys() - _KEYS):
        near = suggest(key, _KEYS)
        if suggest(key, ("tools", "ask", "deny", "permissions")):  # it would allow too much
            reader.problems.append(
                f"{document.where(key)}: no field {key}, so the mode is left out.{near}"
            )
            return None
        reader.problems.append(f"{document.where(key)}: {key} is ignored.{near}")
    rules = {}
    for key in _RULE_LISTS:
        try:
            rules[key] = settings.rules(_items(fields.get(key, [])))
        except ValueError as error:
            reader.problems.append(f"{document.where(key)}: {key} {error} The mode is left out.")
            return None
    if rules["allow"] and reader.is_foreign(document.path):
        reader.withheld.append(f"allow = {', '.join(rules.pop('allow'))} in the mode {name}")
    tools = " ".join(_items(fields.get("tools", []))).lower().split()
    for tool in sorted(set(tools) - set(known_tools)):
        near = suggest(tool, known_tools)
        reader.problems.append(f"{document.where('tools')}: no tool {tool}.{near}")
    return Mode(
        name,
        document.text("description"),
        document.body,
        tools=(*tools, "recall") if "tools" in fields else None,
        model=document.text("model"),
        allow=rules.get("allow", ()),
        ask=rules["ask"],
        deny=rules["deny"],
    )
