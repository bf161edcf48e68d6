"""python -m benchmarks.replay [SESSIONS] [--json]: see "The bill of real sessions" in docs/benchmarks.md."""

import json
import os
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import msgspec
from msgspec.structs import asdict

from benchmarks.replay.billing import PARTS
from benchmarks.replay.player import Bills, play
from benchmarks.replay.shapes import Shape, read_shapes
from tianshu_tui.config.jsonfile import merged
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.engine.commands.command import table
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers.catalog import Catalog, Model

DEFAULTS = "defaults"
# Both agents compact where the recording did, and nowhere else.
COMMON = {"compact": {"autoThreshold": 10**7}}
NO_WARMING, NO_DROPPING = {"cost": {"keepWarm": False}}, {"compact": {"enabled": False}}


def variants(model: Model) -> dict[str, Json]:
    """Each is a user's config. Read references are on in all of them."""

    def with_settings(**settings: object) -> Json:
        return {"provider": {"providers": {model.endpoint.name: {"models": [{"id": model.id, **settings}]}}}}

    if model.cache_lifetime is None:
        return {DEFAULTS: {}, "with cacheSeconds set": with_settings(cacheSeconds=model.cache_seconds)}
    assert model.tariff
    price = asdict(model.tariff.dollars)
    return {
        DEFAULTS: {},
        "read references alone": NO_WARMING | NO_DROPPING,
        "with dropping": NO_WARMING,
        "with warming": NO_DROPPING,
        "one-hour cache, with both": with_settings(cacheSeconds=3600, price=price | {"written": 2 * price["input"]}),
    }


def isolate(home: str) -> None:
    """The engine must find none of the user's settings, skills or keys. No key is ever sent anywhere."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "TMPDIR", "TEMP") if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HOME=home, USERPROFILE=home, ANTHROPIC_API_KEY="unused", DEEPSEEK_API_KEY="unused")


def summarize(bills: list[Bills]) -> Json:
    ours, plain = sum((bill.ours for bill in bills), Counter()), sum((bill.plain for bill in bills), Counter())
    ratios = [bill.ours.total() / bill.plain.total() for bill in bills]
    return {
        "ratio": round(ours.total() / plain.total(), 4),
        "median_ratio": round(statistics.median(ratios), 4),
        "worst_ratio": round(max(ratios), 4),
        "warm_prefix_breaks": sum(bill.warm_breaks for bill in bills),
        "usd": {part: round(ours[part], 4) for part in PARTS},
        "plain_usd": {part: round(plain[part], 4) for part in PARTS},
    }


def measure(shapes: list[Shape], models: dict[str, Model], quick: bool) -> Json:
    runs: dict[str, Json] = {vendor: {} for vendor in models}
    with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(initializer=isolate, initargs=(home,)) as pool:
        for vendor, model in models.items():
            for name, config in ({DEFAULTS: {}} if quick else variants(model)).items():
                click.echo(f"Playing {model.id}: {name}", err=True)
                bills = pool.map(partial(play, model=model.name, config=merged(COMMON, config)), shapes)
                runs[vendor][name] = summarize(list(bills))
    return {
        **{vendor: by_name[DEFAULTS]["ratio"] for vendor, by_name in runs.items()},
        "warm_prefix_breaks": sum(run["warm_prefix_breaks"] for by_name in runs.values() for run in by_name.values()),
        "sessions": len(shapes),
        "steps": sum(len(shape.steps) for shape in shapes),
        "models": {vendor: model.name for vendor, model in models.items()},
        "runs": runs,
    }


def as_text(report: Json) -> str:
    rows: list[tuple[object, ...]] = []
    for vendor, by_name in report["runs"].items():
        rows.append((report["models"][vendor], "Ratio", "Median", "Worst", *(f"{part}, $" for part in PARTS)))
        rows.append(("  plain agent", "", "", "", *(f"{usd:.2f}" for usd in by_name[DEFAULTS]["plain_usd"].values())))
        for name, run in by_name.items():
            ratios = (f"{run[key]:.3f}" for key in ("ratio", "median_ratio", "worst_ratio"))
            rows.append((f"  {name}", *ratios, *(f"{usd:.2f}" for usd in run["usd"].values())))
    counts = "Sessions: {sessions:,}. Steps: {steps:,}. Prefix breaks while the cache was warm: {warm_prefix_breaks}."
    return f"{table(rows, right=range(1, 9))}\n\n{counts.format(**report)}"


@click.command()
@click.argument("sessions", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--quick", is_flag=True, help="Play only the default settings, and not each saving apart.")
@click.option("--claude", default="claude-sonnet-5-6", show_default=True, metavar="ID")
@click.option("--deepseek", default="deepseek-v4-pro", show_default=True, metavar="ID")
def main(sessions: Path | None, as_json: bool, quick: bool, claude: str, deepseek: str) -> None:
    """Bills SESSIONS: a file of shapes, or a folder of stored sessions. By default, all of your own."""
    path, catalog = sessions or Paths.around(Path.cwd()).all_sessions, Catalog(ProviderSettings())
    models = {"claude": catalog.resolve(f"anthropic/{claude}"), "deepseek": catalog.resolve(f"deepseek/{deepseek}")}
    if unpriced := [model.name for model in models.values() if not model.priced]:
        raise click.ClickException(f"The catalog has no price for {unpriced[0]}.")
    try:
        shapes = read_shapes(path)
    except (OSError, EOFError, msgspec.DecodeError, TianshuError) as error:
        raise click.ClickException(f"Cannot read sessions from {path}: {error}") from None
    if not shapes:
        raise click.ClickException(f"There is no session in {path}.")
    report = measure(shapes, models, quick)
    click.echo(json.dumps(report, indent=2) if as_json else as_text(report))


if __name__ == "__main__":
    main()
