"""The search tool."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from turbodev.errors import ToolError
from turbodev.regexes import lazy_regex
from turbodev.text import count_of, unicode
from turbodev.tools.base import Action, Arguments, Output, Scope, spec
from turbodev.tools.builtin.kit import BuiltInTool
from turbodev.tools.files.locating import locate, missing, name_of
from turbodev.workspace import patterns
from turbodev.workspace.listing import Listing, list_files

if TYPE_CHECKING:
    from turbodev.tools.files.matcher import Matches

_MOST_RESULTS = 200
_MOST_CONTEXT_LINES = 50
_MOST_NAMED = 5  # of each kind of thing that was skipped
_MOST_NEAR = 3  # lines that are shown when only a part of the pattern matches
_CODE_NAME = lazy_regex(r"\b(?=\w*(?:[^\W_]_[^\W_]|[a-z][A-Z]))\w+")  # snake_case or camelCase
_LISTING_SECONDS = 15
_NARROW = "Narrow the pattern, path or glob."


class _Query(Struct, frozen=True):
    """A call's arguments."""

    top: Path
    pattern: str
    glob: str
    ignore_case: bool
    context: int
    files_only: bool
    limit: int


class _Place(Struct, frozen=True):
    """The files to search. Their names are relative to the folder."""

    folder: Path
    prefix: str  # makes such a name one that the model can use
    listing: Listing


class Search(BuiltInTool):
    """Finds lines or files. It says how many there are in all, and what it did not look at."""

    spec = spec(
        "search",
        "Find where a text or a name is in the project's files, as path:line:text. With no "
        "pattern, list files.",
        "",
        pattern="string: regular expression",
        path="string: default: everywhere",
        glob="string: such as *.py",
        context="integer: lines around each match",
        files_only="boolean: for very many matches",
    )
    unlisted = (("ignore_case", "boolean"), ("literal", "boolean"), ("limit", "integer"))
    effect = "read"
    subject = ("pattern", "path", "glob")

    def prepare(self, args: Arguments) -> Action:
        written, pattern = args.text("path", ""), args.text("pattern", "")
        query = _Query(
            top=locate(self.kit.workspace, written or "."),
            pattern=re.escape(pattern) if args.flag("literal") else pattern,
            glob=args.text("glob", "").strip(),
            ignore_case=args.flag("ignore_case"),
            context=min(args.number("context", 0), _MOST_CONTEXT_LINES),
            files_only=args.flag("files_only"),
            limit=min(args.number("limit", 0) or _MOST_RESULTS, _MOST_RESULTS),
        )

        async def run(scope: Scope) -> Output:
            place = await asyncio.to_thread(self._place, query)
            return await self._find_lines(query, place) if pattern else _files(query, place)

        title = f"Search {name_of(self.kit.workspace, query.top)}"
        return Action("read", written, run, query.top, title)

    def _place(self, query: _Query) -> _Place:
        workspace, top = self.kit.workspace, query.top
        if not top.is_file() and not top.is_dir():
            raise missing(workspace, top)
        folder = top.parent if top.is_file() else top
        prefix = "" if folder == workspace.cwd else os.path.join(name_of(workspace, folder), "")
        if top.is_file():
            return _Place(folder, prefix, Listing([top.name]))
        listing = list_files(workspace.ignores, top, _LISTING_SECONDS)
        if query.glob:
            fits = _glob_test(query.glob, folder, prefix)
            listing.files = list(filter(fits, listing.files))
            listing.ignored = [name for name in listing.ignored if name.endswith("/") or fits(name)]
        return _Place(folder, prefix, listing)

    async def _find_lines(self, query: _Query, place: _Place) -> Output:
        from turbodev.tools.files.matcher import Job
        from turbodev.tools.files.matching import match

        names = place.listing.files
        # A file that the call names has been through the permissions itself.
        guarded = set() if query.top.is_file() else self.kit.guarded(place.folder, names)
        job = Job(
            str(place.folder),
            [name for name in names if name not in guarded],
            query.pattern,
            query.ignore_case,
            query.context,
            most_lines=0 if query.files_only else query.limit,
        )
        root = self.kit.workspace.root
        matches = await match(job, root)
        place.listing.unreadable += matches.unreadable
        rows = list(_rows(query, place, matches))
        if not matches.counts and (word := _main_word(query.pattern)):
            near = await match(replace(job, pattern=word, context=0, most_lines=_MOST_NEAR), root)
            if near.lines:
                rows.append(f"With only `{word}` as the pattern, the first lines are:")
                rows += (
                    f"{place.prefix}{name}:{line}:{text}" for name, line, text, _ in near.lines
                )
        if matches.flaw:
            rows.append(f"[Taken as plain text: it is not a regular expression ({matches.flaw}).]")
        rows += _skipped(place, len(guarded), found_any=bool(matches.counts))
        return Output(unicode("\n".join(rows)), count_of(sum(matches.counts.values()), "line"))


def _main_word(pattern: str) -> str:
    """The name in a pattern that was spelt out too exactly, as `^def parse_date\\(` may be."""
    names = _CODE_NAME.findall(re.sub(r"\\.", " ", pattern))
    is_exact_on_purpose = r"\b" in pattern or "|" in pattern
    return names[0] if len(names) == 1 and names[0] != pattern and not is_exact_on_purpose else ""


def _glob_test(glob: str, folder: Path, prefix: str) -> Callable[[str], bool]:
    """A glob with a slash may start at the folder that is searched, or at the working folder."""
    globs = [
        one.removeprefix("./").removeprefix(f"{folder}/") for one in patterns.alternatives(glob)
    ]
    for one in globs:
        if flaw := patterns.flaw(one):
            raise ToolError(f"`glob` is not valid: {flaw}. Write it like *.py or src/**/*.ts.")
    wanted = patterns.compiled(["*", *globs] if glob.startswith("!") else globs)
    if not prefix or "/" not in glob:
        return wanted.match_file
    combine = all if glob.startswith("!") else any
    return lambda name: combine(map(wanted.match_file, (name, prefix + name)))


def _files(query: _Query, place: _Place) -> Output:
    files = place.listing.files
    rows = [place.prefix + name for name in files[: query.limit]] or ["Nothing found."]
    if len(files) > query.limit:
        rows.append(f"[The first {query.limit} of {count_of(len(files), 'file')}. {_NARROW}]")
    rows += _skipped(place, 0, found_any=bool(files))
    return Output(unicode("\n".join(rows)), count_of(len(files), "file"))


def _rows(query: _Query, place: _Place, matches: Matches) -> Iterator[str]:
    lines, files = sum(matches.counts.values()), len(matches.counts)
    total = f"{count_of(lines, 'line')} in {count_of(files, 'file')}"
    if not lines:
        yield _nothing_found(query, place)
        return
    if query.files_only:
        listed = list(matches.counts.items())[: query.limit]
        yield from (f"{place.prefix}{name} ({count})" for name, count in listed)
        is_cut = len(listed) < files
    else:
        previous = None
        for name, number, text, is_match in matches.lines:
            if query.context and previous not in (None, (name, number - 1)):
                yield "--"
            previous, mark = (name, number), ":" if is_match else "-"
            yield f"{place.prefix}{name}{mark}{number}{mark}{text}"
        is_cut = sum(is_match for *_, is_match in matches.lines) < lines
    if is_cut:
        yield f"[These are the first of {total}. {_NARROW}]"
    elif lines > 1:
        yield f"[{total}]"


def _nothing_found(query: _Query, place: _Place) -> str:
    """Models often give a file's name, or a glob, as the pattern."""
    from fnmatch import filter as fitting

    files = place.listing.files
    opening = f"Nothing found in {count_of(len(files), 'file')}."
    glob = query.pattern.replace("\\", "").removeprefix("**/")
    if query.top.is_file() or not re.fullmatch(r"\*?[\w./-]*\w", glob):
        return opening
    named = [name for name in files if name == glob] + fitting(files, f"*/{glob}")
    named = fitting(files, glob) if glob.startswith("*") else named
    if not named:
        return opening
    return f"No line has that text, but it is the name of a file to read: {_some(place, named)}"


def _some(place: _Place, names: list[str]) -> str:
    shown = ", ".join(place.prefix + name for name in names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown


def _skipped(place: _Place, guarded: int, found_any: bool) -> list[str]:
    """What git ignores is expected to be skipped, so it is named only when nothing was found."""
    listing = place.listing
    kinds = {
        "ignored by git": [] if found_any else sorted(listing.ignored, key=lambda n: n.count("/")),
        "links": listing.links,
        "unreadable": listing.unreadable,
    }
    parts = [f"{_some(place, names)} ({kind})" for kind, names in kinds.items() if names]
    if guarded:
        parts.append(f"{count_of(guarded, 'file')} (secret, or under a rule)")
    rows = [f"[Skipped unless given as path: {'; '.join(parts)}]"] if parts else []
    if not listing.complete:
        rows.append(f"[Not all folders could be listed in {_LISTING_SECONDS} s. Narrow the path.]")
    return rows
