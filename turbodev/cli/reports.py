"""context, cost and models."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from turbodev.cli import options
from turbodev.cli.completion import complete_model, complete_session
from turbodev.cli.options import example, format_option, options_from
from turbodev.errors import UsageError

if TYPE_CHECKING:
    from decimal import Decimal

    from turbodev.store.ledger import Spend

_MOST_ROWS = 40


@click.command(epilog=example("turbodev context", "turbodev context k3f9 --format json"))
@click.argument("id", required=False, shell_complete=complete_session)
@format_option("text", "json")
@options.window_options
def context(id: str | None, format: str, **flags: Any) -> None:
    """Show what fills the window of a session, or of a new one here."""
    import asyncio
    import json
    import time

    from turbodev.frontends.headless import note
    from turbodev.session.opening import opened

    async def report() -> None:
        chosen = options_from(flags | {"session": id})
        async with opened(chosen, None, (), time.time, only_to_look=True) as session:
            await session.project.wait_for_servers()
            for notice in session.take_notices():
                note(notice.text)
            if format == "json":
                click.echo(json.dumps(session.status().context.as_json()))
                return
            from turbodev.frontends.terminal import context_report, drawing

            details = session.window.details()
            drawing.show(context_report.draw(details, drawing.width(), everything=True))

    asyncio.run(report())


def _per_million(price: Decimal | None) -> float | None:
    return None if price is None else float(price * 10**6)


def _day(written: str | None) -> str:
    import re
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


def _spend_json(spend: Spend) -> dict[str, Any]:
    usage = {
        name: getattr(spend.usage, name) for name in ("input", "cached", "cache_write", "output")
    }
    cost = None if spend.cost is None else float(spend.cost)
    rest = {"known_cost": float(spend.known), "estimated": spend.estimated}
    return {"calls": spend.calls, **usage, "cost": cost, **rest}


@click.command(epilog=example("turbodev cost", "turbodev cost --by model --since 7d --format csv"))
@click.option(
    "--by",
    type=click.Choice(["day", "model", "project", "session", "purpose"], case_sensitive=False),
    default="day",
    help="Default: day.",
)
@click.option("--since", metavar="DATE", help="2026-12-01, today, yesterday, or 7d for a week ago.")
@format_option("text", "json", "csv")
def cost(by: str, since: str | None, format: str) -> None:
    """Show what has been spent, in all projects."""
    from turbodev.store.database import Database
    from turbodev.store.ledger import Ledger, added

    ledger, first = Ledger(Database()), _day(since)
    ledger.close_abandoned()
    groups = ledger.by(by, first)
    total = added(groups.values())
    if format == "json":
        import json

        rows = [{by: name} | _spend_json(spend) for name, spend in groups.items()]
        click.echo(
            json.dumps(
                {"by": by, "since": first or None, "rows": rows, "total": _spend_json(total)}
            )
        )
    elif format == "csv":
        import csv

        from turbodev.text import printable

        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([by, *_spend_json(total)])
        for name, spend in groups.items():
            exact = {
                "known_cost": f"{spend.known.normalize():f}",
                "estimated": str(spend.estimated).lower(),
            }
            exact["cost"] = "" if spend.cost is None else exact["known_cost"]
            name = printable(name).strip()
            # A spreadsheet would run a name that starts like a formula.
            writer.writerow(
                [
                    "'" * name.startswith(("=", "+", "-", "@")) + name,
                    *(_spend_json(spend) | exact).values(),
                ]
            )
    elif not groups:
        click.echo("Nothing has been spent" + (f" since {first}." if first else " yet."))
    else:
        from turbodev.frontends.terminal import drawing, tables

        names = list(groups)[-_MOST_ROWS:] if by == "day" else list(groups)[:_MOST_ROWS]
        shown = {name: groups.pop(name) for name in names}
        rest = {f"{len(groups)} more": added(groups.values())} if groups else {}
        drawing.show(
            tables.spend_table(
                by, rest | shown if by == "day" else shown | rest, total, drawing.width()
            )
        )


@click.command(epilog=example("turbodev models sonnet", "turbodev models --provider ollama"))
@click.argument("query", nargs=-1, shell_complete=complete_model)
@format_option("text", "json")
@options.provider_options
def models(query: tuple[str, ...], format: str, **flags: Any) -> None:
    """List models with window, prices and tool support."""
    import asyncio
    import json

    from turbodev.context.limits import as_known
    from turbodev.errors import suggest
    from turbodev.frontends.terminal import drawing, tables
    from turbodev.session.launch import connect, prepare
    from turbodev.session.models import ModelCard, card_of
    from turbodev.store.database import Database

    db = Database()
    settings = prepare(options_from(flags), db).settings

    async def listed() -> list[ModelCard]:
        model = connect(settings)
        try:
            known = (
                as_known(info, model.address, settings, db) for info in await model.catalogue()
            )
            return [card_of(info) for info in known]
        finally:
            await model.close()

    every, words = asyncio.run(listed()), " ".join(query).lower().split()
    found = sorted((m for m in every if all(w in m.id.lower() for w in words)), key=lambda m: m.id)
    if format == "json":
        rows = [
            vars(card)
            | {
                "input_price": _per_million(card.input_price),
                "output_price": _per_million(card.output_price),
            }
            for card in found
        ]
        click.echo(json.dumps(rows))
    elif found:
        drawing.show(tables.model_table(found))
    else:
        drawing.show(
            drawing.text(f"No model matches.{suggest(' '.join(words), (m.id for m in every))}")
        )
