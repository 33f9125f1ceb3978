"""`pipeline run`."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline import progress
from pipeline.cli.options import blueprint_for, load_options
from pipeline.description.diagnostics import printable
from pipeline.errors import DeviceError, InputError, UsageError

if TYPE_CHECKING:
    from pipeline.api.streaming import Row
    from pipeline.tools.job import Job
    from pipeline.tools.results import Sink


@click.command("run")
@click.argument("model")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT…")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each input.")
@click.option(
    "-o",
    "--output",
    "files",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the first output (.npy), all (.npz), the results (.jsonl, .csv) or the rows' names (.txt). Repeatable.",
)
@click.option("--top", type=click.IntRange(min=1), default=5, metavar="N", help="How many classes to give. Default: 5.")
@click.option("-q", "--quiet", is_flag=True, help="Print no results.")
@click.option("--ray", "address", metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, auto or local.")
@load_options
def command(
    model: str,
    inputs: tuple[str, ...],
    as_json: bool,
    files: tuple[Path, ...],
    top: int,
    quiet: bool,
    address: str | None,
    settings: dict[str, Any],
) -> None:
    """Run a model on photos or arrays.

    An INPUT is a photo, a folder of photos, an .npy file, or an .npz file keyed by input name.
    """
    from pipeline.tools import results
    from pipeline.tools.job import Job

    _check_files(files, inputs, results.SUFFIXES)
    blueprint = blueprint_for(model, settings)
    job = Job(inputs, blueprint, settings.get("batch", 1))
    with ExitStack() as stack:
        if address:
            from pipeline.api.cluster import Predictor
            from pipeline.tools.ray_job import connected, run_on_ray

            kind = stack.enter_context(connected(address))
            kind = settings["device"] if settings.get("device") in ("cpu", "gpu") else kind
            batch = settings["batch"] = settings.get("batch") or job.batch(kind)
            rows = run_on_ray(job, Predictor(model, **settings), kind)
        else:
            from pipeline.api.net import Pipeline
            from pipeline.api.streaming import compute, decoding
            from pipeline.runtime.devices import select_device

            device = select_device(settings.get("device"))
            batch = settings.get("batch") or job.batch(device.kind)
            names, ports = deque[str](), blueprint.model(batch).inputs
            decoded = stack.enter_context(decoding(ports, _items(job, names), batch, eager=job.is_all_photos))
            net = stack.enter_context(Pipeline(blueprint, device, batch, settings.get("tuning")))
            rows = ((names.popleft(), row) for row in stack.enter_context(closing(compute(net, decoded))))
        stack.enter_context(closing(rows))  # type: ignore[type-var]
        outputs = blueprint.model(batch).outputs
        if batch > 1 and job.by_row:
            outputs = tuple(replace(port, shape=(1, *port.shape[1:])) for port in outputs)
        view = results.View(outputs, top, "outputs" in settings)
        sinks = [stack.enter_context(results.saving(path, view)) for path in files]
        if not quiet:
            write = partial(_print, is_also_saved=bool(files))
            sinks.append(results.lines_to(write, view, results.as_json if as_json else results.as_text))
        start = time.monotonic()
        done, failed = _deliver(job, rows, sinks)
        _summarise(job, done, failed, time.monotonic() - start)
        if failed == done:  # leaving by an exception keeps an earlier .npy or .npz from being replaced by NaN
            click.get_current_context().exit(InputError.exit_status)
    if failed:
        click.get_current_context().exit(InputError.exit_status)


def _check_files(files: Sequence[Path], inputs: Sequence[str], suffixes: Sequence[str]) -> None:
    taken = set(map(os.path.realpath, inputs))
    for path in files:
        if path.suffix.lower() not in suffixes:
            raise UsageError(f"cannot tell what to save in {path}: its name must end in {', '.join(suffixes)}")
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is already an input or an output: choose another name")
        taken.add(os.path.realpath(path))


def _items(job: "Job", names: deque[str]) -> Iterator[Any]:
    for part in job.parts():
        names.extend(part.names())
        yield from part.items()


def _deliver(job: "Job", rows: Iterator[tuple[str, "Row"]], sinks: Sequence["Sink"]) -> tuple[int, int]:
    """Returns how many inputs there were, and how many of them failed."""
    done = failed = 0
    with progress.counting(lambda: done, job.count):
        for name, row in rows:
            done += 1
            if isinstance(row, InputError):
                failed += 1
                with progress.cleared():
                    click.echo(f"error: {printable(str(row) if name in str(row) else f'{name}: {row}')}", err=True)
            for sink in sinks:
                sink(name, row)
    return done, failed


def _print(text: str, is_also_saved: bool) -> None:
    try:
        with progress.cleared():
            click.echo(text, nl=False)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        if not isinstance(error, BrokenPipeError):
            raise DeviceError(f"cannot print the results: {error.strerror}") from None
        if not is_also_saved:  # as after `| head`: nobody wants the rest
            click.get_current_context().exit()


def _summarise(job: "Job", done: int, failed: int, seconds: float) -> None:
    if job.skipped:
        what = "file that is not a photo" if job.skipped == 1 else "files that are not photos"
        click.echo(f"skipped {job.skipped:,} {what}", err=True)
    if done > 1:
        failures = f", {failed:,} failed" if failed else ""
        click.echo(f"{done:,} inputs in {seconds:.1f} s ({done / seconds:,.1f}/s){failures}", err=True)
