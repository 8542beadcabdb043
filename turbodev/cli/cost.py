"""The cost command."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from turbodev.cli import options
from turbodev.cli.completion import complete_model, complete_session
from turbodev.cli.options import example, format_option, options_from
from turbodev.errors import UsageError

if TYPE_CHECKING:
    from turbodev.billing.statement import Statement
    from turbodev.sources import Source
    from turbodev.store.ledger import Spend

_MOST_ROWS = 40
_MOST_SOURCES = 20
_GROUPS = ("day", "model", "project", "session", "purpose", "source")


class _Row(NamedTuple):
    """One line of the report: a group, and what it cost."""

    name: str
    spend: Spend
    source: Source | None = None
    title: str | None = None  # of a session


@click.command(
    epilog=example(
        "turbodev cost --by model --since 7d --format csv",
        "turbodev cost --session k3f9 --by source",
        "turbodev cost --session k3f9 --as claude-haiku-4-5",
    )
)
@click.option(
    "--by",
    type=click.Choice(_GROUPS, case_sensitive=False),
    default="day",
    help="Group the rows by this. Default: day. A source is a file, a command or a part of "
    "the prompt.",
)
@click.option(
    "--since",
    metavar="DATE",
    help="Start on this day: 2026-12-01, today, yesterday, or 7d for a week ago.",
)
@click.option(
    "--session",
    metavar="ID",
    shell_complete=complete_session,
    help="Count only this session, with its subagents.",
)
@click.option(
    "--as",
    "as_model",
    metavar="MODEL",
    shell_complete=complete_model,
    help="Price the same tokens at another model's prices. No model is called.",
)
@format_option("text", "json", "csv")
@options.provider_options
def cost(
    by: str, since: str | None, session: str | None, as_model: str | None, format: str, **flags: Any
) -> None:
    """Show what has been spent, and on what."""
    from turbodev.billing.statement import Statement
    from turbodev.store import sessions
    from turbodev.store.database import Database
    from turbodev.store.ledger import Ledger

    ledger = Ledger(Database())
    first_day = _day(since)
    ledger.close_abandoned()
    id = "" if session is None else sessions.find_payer(ledger.db, session)
    pricing = None
    if as_model is not None:
        from turbodev.session.pricing import pricing_of

        pricing = pricing_of(as_model, options_from(flags), ledger.db)
    statement = Statement(ledger, first_day, id, pricing)
    rows, total = _rows(statement, by), statement.total()
    if format == "json":
        _print_json(statement, by, rows, total, as_model)
    elif format == "csv":
        _print_csv(by, rows, total)
    elif rows:
        _draw(by, rows, total)
        if as_model:
            click.echo(_comparison(statement, as_model))
    else:
        click.echo("Nothing has been spent" + (f" since {first_day}." if first_day else " yet."))


def _day(written: str | None) -> str:
    """The day that --since names, as 2026-12-01. Empty if it was not given."""
    from datetime import date, timedelta

    if not written:
        return ""
    word = {"today": "0d", "yesterday": "1d"}.get(written.lower(), written.lower())
    try:
        if days := re.fullmatch(r"(\d{1,4})d", word):
            return str(date.today() - timedelta(int(days[1])))
        if numbers := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", word):
            return str(date(*map(int, numbers.groups())))
        return str(date.fromisoformat(word))
    except ValueError:
        raise UsageError(
            f"--since takes 2026-12-01, today, yesterday or 7d, not {written}."
        ) from None


def _rows(statement: Statement, by: str) -> list[_Row]:
    from turbodev.store import sessions

    if by == "source":
        return [_Row(row.source.title, row.spend, row.source) for row in statement.by_source()]
    titles = {}
    if by == "session":
        titles = sessions.titles(statement.ledger.db)
    return [_Row(name, spend, title=titles.get(name)) for name, spend in statement.by(by).items()]


def _spend_json(spend: Spend) -> dict[str, Any]:
    from turbodev.result import json_dollars

    return {
        "calls": spend.calls,
        **spend.usage.as_json(),
        "cost": json_dollars(spend.cost),
        "known_cost": float(spend.known),
        "estimated": spend.estimated,
    }


def _print_json(
    statement: Statement, by: str, rows: list[_Row], total: Spend, as_model: str | None
) -> None:
    import json

    listed = []
    for row in rows:
        fields = {by: row.name} | _spend_json(row.spend)
        if row.source:
            fields["kind"] = row.source.kind
        if by == "session":
            fields["title"] = row.title
        listed.append(fields)
    scope = {"since": statement.since or None, "session": statement.session or None, "as": as_model}
    click.echo(json.dumps({"by": by, **scope, "rows": listed, "total": _spend_json(total)}))


def _print_csv(by: str, rows: list[_Row], total: Spend) -> None:
    import csv

    from turbodev.text import printable

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([by, *_spend_json(total), *(["kind"] if by == "source" else [])])
    for row in rows:
        name, spend = printable(row.name).strip(), row.spend
        if name.startswith(("=", "+", "-", "@")):
            name = f"'{name}"  # or a spreadsheet would run it as a formula
        known = f"{spend.known.normalize():f}"
        fields = _spend_json(spend) | {
            "cost": "" if spend.cost is None else known,
            "known_cost": known,
            "estimated": str(spend.estimated).lower(),
        }
        writer.writerow([name, *fields.values(), *([row.source.kind] if row.source else [])])


def _draw(by: str, rows: list[_Row], total: Spend) -> None:
    from turbodev.frontends.terminal import drawing, source_report, tables
    from turbodev.sources import Source

    def sources(listed: list[_Row]) -> list[tuple[Source, Spend]]:
        return [(row.source or Source("other", row.name), row.spend) for row in listed]

    if by == "source":
        table = source_report.table(
            sources(_shortened(rows, _MOST_SOURCES)), total, drawing.width()
        )
        drawing.show(table, source_report.by_kind(sources(rows), total))
        return
    if by == "day":  # the newest are kept
        rows = _shortened(rows[::-1], _MOST_ROWS)[::-1]
    else:
        rows = _shortened(rows, _MOST_ROWS)
    groups = {f"{row.name} {row.title or ''}".strip(): row.spend for row in rows}
    drawing.show(tables.spend_table(by, groups, total, drawing.width()))


def _shortened(rows: list[_Row], most: int) -> list[_Row]:
    from dataclasses import replace

    from turbodev.store.ledger import added

    if len(rows) <= most:
        return rows
    rest = added([row.spend for row in rows[most:]])
    if rows[0].source:
        rest = replace(rest, calls=0)  # one call carries many sources, so their calls do not add up
    return [*rows[:most], _Row(f"{len(rows) - most} more", rest)]


def _comparison(statement: Statement, model: str) -> str:
    from dataclasses import replace

    from turbodev.frontends.terminal.tables import cost_of
    from turbodev.text import printable

    paid, instead = replace(statement, pricing=None).total(), statement.total()
    return (
        f"\nAt the prices of {printable(model)}: {cost_of(instead)}. You paid {cost_of(paid)}.\n"
        "Another model would count its own tokens, and take its own steps."
    )
