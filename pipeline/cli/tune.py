"""`pipeline tune`."""

from pathlib import Path
from typing import Any

import click

from pipeline.cli.options import blueprint_for, load_options
from pipeline.progress import waiting


@click.command("tune")
@click.argument("model")
@click.option("--budget", type=click.FloatRange(min=0), default=120, metavar="SECONDS", help="Default: 120.")
@load_options
def command(model: str, budget: float, settings: dict[str, Any]) -> None:
    """Search for faster methods and tiles, and store them for this user or in --tuning FILE.

    What it finds is saved after every round, so it may be interrupted.
    """
    from pipeline.runtime import tuning
    from pipeline.runtime.devices import select_device
    from pipeline.tools.tune import Tuner

    blueprint, device = blueprint_for(model, settings), select_device(settings.get("device"))
    described = blueprint.model(settings.get("batch", 1))
    if "tuning" not in settings:
        tuning.user_file().parent.mkdir(parents=True, exist_ok=True)
    path = Path(settings.get("tuning") or tuning.user_file())
    tuning.store_choices(device, {}, path)  # a file that cannot take the results is refused before the search
    rounds = Tuner(described, blueprint.weights, device, tuning.stored_choices(device, path)).search(budget)
    reported = 0
    while True:
        with waiting("Building and timing"):
            progress = next(rounds, None)
        if progress is None:
            break
        tuning.store_choices(device, progress.choices, path)
        for refusal in progress.refused[reported:]:
            click.echo(f"refused: {refusal}", err=True)
        reported = len(progress.refused)
        click.echo(
            f"{progress.tried} candidates tried, {progress.untried} left: "
            f"{1000 * progress.seconds:.3f} ms, from {1000 * progress.first_seconds:.3f} untuned"
        )
    click.echo(f"stored in {path}")
