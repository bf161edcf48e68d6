"""`tianshu usage`: shows what the stored sessions have spent, by day, project and model."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path

import click

from tianshu_tui.base.text import escape_controls, percent
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.engine.commands.command import table
from tianshu_tui.protocol.entries import Json, Usage
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.providers.models import Models
from tianshu_tui.session.ledger import Charge
from tianshu_tui.session.usage import GROUPINGS, ProjectCharge, stored_charges

JSON_VERSION = 1


@click.command()
@click.option("--days", type=click.IntRange(1, 3650), metavar="N", help="Count only the last N days, today included.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with costs in dollars.")
def command(days: int | None, as_json: bool) -> None:
    """Show what the sessions on this machine have spent, by day, project and model."""
    paths = Paths.around(Path.cwd())
    settings = load_config(paths, trust=False).settings
    models = Models(Catalog(settings.provider), Credentials(paths.home), ProviderConnection, settings.cost.currency)
    since = datetime.combine(date.today() - timedelta(days - 1), time()).timestamp() if days else 0
    found = list(stored_charges(paths.all_sessions, since, models.charge, _warn))
    charges, groups = [it.charge for it in found], {name: _grouped(found, name) for name in GROUPINGS}
    if as_json:
        lists = {f"{name}s": [{name: key, **_totals(part)} for key, part in by] for name, by in groups.items()}
        click.echo(json.dumps({"version": JSON_VERSION, "total": _totals(charges), **lists}, indent=2))
        return
    if not charges:
        click.echo("No stored session has made a request" + (" in that time." if days else "."))
        return
    rows: list[Sequence[object]] = []
    for name, by in groups.items():
        rows += [(name.title(), "Requests", "Input", "Cached", "Output", "Cost")]
        rows += [*(_row(escape_controls(key), part, models) for key, part in by), [""] * 6]
    click.echo(table([*rows, _row("Total", charges, models)], right=range(1, 6)))


def _warn(text: str) -> None:
    click.echo(escape_controls(text), err=True)


def _grouped(found: Sequence[ProjectCharge], name: str) -> list[tuple[str, list[Charge]]]:
    """Days come in their order, and anything else with the dearest first."""
    groups: dict[str, list[Charge]] = {}
    for it in found:
        groups.setdefault(GROUPINGS[name](it), []).append(it.charge)
    if name == "day":
        return sorted(groups.items())
    return sorted(groups.items(), key=lambda group: -sum(charge.cost for charge in group[1]))


def _totals(charges: Sequence[Charge]) -> Json:
    usage = sum((charge.usage for charge in charges), Usage())
    counts = ("input_tokens", "cached_tokens", "written_tokens", "output_tokens", "cost_usd")
    return {"requests": len(charges), **{name: getattr(usage, name) for name in counts}}


def _row(label: str, charges: Sequence[Charge], models: Models) -> tuple[object, ...]:
    usage = sum((charge.usage for charge in charges), Usage())
    cost = models.spent(sum(charge.cost for charge in charges), charges[-1].model)
    return label, len(charges), usage.input_tokens, percent(usage.hit_rate), usage.output_tokens, cost
