"""`--output-schema`: reading the schema, asking for an answer that fits it, and checking one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from turbodev.agent import Agent
from turbodev.context.conversation import Prompt
from turbodev.context.requester import Requester
from turbodev.errors import TurbodevError, UsageError
from turbodev.events import Emit, Notice
from turbodev.messages import Json, compact_json
from turbodev.regexes import lazy_regex
from turbodev.text import one_line, unicode
from turbodev.workspace.documents import parse_json

MOST_SCHEMA_BYTES = 1_000_000
MOST_ANSWERS = 3
MOST_PATTERN_SECONDS = 1

_MOST_FAULTS = 5  # that the model is told of at once
_FAULT_WIDTH = 300
_FENCED = lazy_regex(r"^```\w*[ \t]*\r?\n(.*?)^```", re.MULTILINE | re.DOTALL)


class _MisfitError(Exception):
    """An answer is not JSON, or does not fit the schema. The message says how."""


class OutputSchema:
    """A valid JSON schema that refers to nothing outside itself."""

    def __init__(self, given: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        """Takes a schema or the path of one. Raises UsageError if it cannot be used."""
        if isinstance(given, Mapping):
            name, schema = "output_schema", _copied(given)
        else:
            name, schema = os.fspath(given), _read(Path(given))
        try:
            self._validator = _validator_for(schema)
        except (ValueError, RecursionError) as error:
            why = "it refers to itself endlessly" if isinstance(error, RecursionError) else error
            raise UsageError(f"{name} cannot be used as a JSON schema: {why}.") from None
        self.request = (
            "A program reads your final reply. Make that reply one JSON value with no other text. "
            f"It must be valid under this JSON schema:\n{unicode(compact_json(schema))}"
        )

    async def fitting_answer(self, agent: Agent, requester: Requester, emit: Emit) -> object:
        """The value in the answer that the agent has just given, or in one that it is asked for."""
        answers = 1
        while True:
            try:
                return self._value_in(requester.last_text)
            except _MisfitError as error:
                misfit = f"The answer does not fit the schema: {error}."
            if answers == MOST_ANSWERS:
                advice = "Simplify the schema, or use another model."
                raise TurbodevError(
                    f"{misfit} It was asked for {answers} times. {advice}", "schema"
                )
            emit(Notice(f"{misfit} Asking again."))
            # The schema is repeated, since a compaction may have set the first copy aside.
            agent.hear(Prompt(misfit, (self.request,)), "aside")
            await agent.work()
            answers += 1

    def _value_in(self, answer: str) -> object:
        """Models like to put JSON in a code block, so an answer with one block is accepted."""
        blocks = _FENCED.findall(answer)
        try:
            value = json.loads(blocks[0] if len(blocks) == 1 else answer)
            json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which JSON lacks
            errors = list(islice(self._validator.iter_errors(value), _MOST_FAULTS))
        except ValueError as error:
            raise _MisfitError(f"it is not JSON ({error})") from None
        except RecursionError:
            raise _MisfitError("it is nested too deeply") from None
        except TimeoutError:
            raise _MisfitError("a `pattern` of the schema takes too long to check it") from None
        if errors:
            faults = (_described(best_match([error])) for error in errors)
            raise _MisfitError(unicode("; ".join(faults)))
        return value


def _copied(schema: Mapping[str, Any]) -> object:
    try:
        return json.loads(json.dumps(dict(schema)))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"output_schema must hold only JSON values: {error}.") from None


def _read(path: Path) -> object:
    try:
        with path.open("rb") as file:  # it may be a pipe, whose size is not known beforehand
            data = file.read(MOST_SCHEMA_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"--output-schema takes a file, and {path} cannot be read: {error.strerror}."
        ) from None
    if len(data) > MOST_SCHEMA_BYTES:
        raise UsageError(f"{path} is over the limit of 1 MB for a schema. Make it smaller.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    return parse_json(path, text)


def _validator_for(schema: object) -> Validator:
    """Raises ValueError with what is wrong."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('expected an object such as {"type": "object", "properties": {...}}')
    if wrapper := next((key for key in ("schema", "json_schema") if key in schema), None):
        raise ValueError(f'it wraps one. Keep only what is inside "{wrapper}"')
    kind = validators.validator_for(schema, default=Draft202012Validator)
    _check_form(schema, kind)
    if not schema.keys() & kind.VALIDATORS.keys():
        raise ValueError('it has no keyword such as "type", so every answer would pass')
    # An empty registry has no way to fetch. Without one, jsonschema would download a remote $ref.
    registry = Registry[Any]()
    _check_references(schema, kind, registry)
    # With `$schema` left in, a reference to the root would go back to the draft's own validator.
    rules = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    timed = validators.extend(kind, {"pattern": _pattern_in_time})  # type: ignore[no-untyped-call]
    validator: Validator = timed(rules, registry=registry)
    list(validator.iter_errors({}))  # raises RecursionError for references that form a circle
    return validator


def _pattern_in_time(
    validator: Validator, pattern: str, value: object, schema: object
) -> Iterator[ValidationError]:
    """jsonschema's own check uses `re`, which can run for hours and then ignores every signal."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=MOST_PATTERN_SECONDS):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _check_form(schema: Any, kind: type[Validator]) -> None:
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        # Of several forms that a keyword may take, the first is the usual one.
        raise ValueError(_described(error.context[0] if error.context else error)) from None


def _check_references(schema: Json, kind: type[Validator], registry: Registry[Any]) -> None:
    """jsonschema follows a reference only when an answer reaches it, which would be too late."""
    draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = draft.create_resource(schema)
    waiting, seen = [(root, registry.resolver_with_root(root))], set[int]()
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part.contents, dict) or id(part.contents) in seen:
            continue
        seen.add(id(part.contents))
        waiting += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
        for keyword in part.contents.keys() & {"$ref", "$dynamicRef"}:
            try:
                target = resolver.lookup(part.contents[keyword])
            except (Unresolvable, AttributeError, TypeError, ValueError):
                raise ValueError(
                    f"its {keyword} {part.contents[keyword]} names no schema within it. Other "
                    'files and addresses are not read, so copy that part into "$defs"'
                ) from None
            if id(target.contents) not in seen:
                _check_form(target.contents, kind)
                waiting.append((draft.create_resource(target.contents), target.resolver))


def _described(error: SchemaError | ValidationError) -> str:
    return one_line(f"at {error.json_path}, {error.message}", _FAULT_WIDTH)
