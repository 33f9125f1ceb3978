"""Run a job's parts on Ray Data, which schedules them and runs a lost worker's parts again."""

import logging
import os
import pickle
import socket
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from typing import Any

import numpy as np

from pipeline.api.cluster import Predictor
from pipeline.api.streaming import Row, stream
from pipeline.errors import DeviceError, Error, UsageError
from pipeline.tools.job import Job

try:
    import ray
    import ray.data
except ImportError:
    raise UsageError("--ray needs Ray Data: install this package with its `ray` extra") from None


@contextmanager
def connected(address: str) -> Iterator[str]:
    """Gives the kind of device that the cluster's workers will use."""
    host, _, port = address.rpartition(":")
    try:
        if port.isdecimal() and "://" not in address:  # Ray itself would retry for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise DeviceError(f"cannot reach a Ray cluster at {address}: {error}") from None
    try:
        yield "gpu" if ray.cluster_resources().get("GPU") else "cpu"
    finally:
        ray.shutdown()


class _Worker:
    def __init__(self, predictor: Predictor, folder: str) -> None:
        self._predictor, self._folder = predictor, folder

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        return {"outcome": np.array([pickle.dumps(self._run(part)) for part in batch["part"]], object)}

    def _run(self, pickled: bytes) -> list[tuple[str, Row]] | Error:
        """An error is returned: Ray would wrap one that is raised in a traceback."""
        part = pickle.loads(pickled)
        try:
            with chdir(self._folder if os.path.isdir(self._folder) else "."):  # for the user's relative paths
                return list(zip(part.names(), stream(self._predictor.net, part.items()), strict=True))
        except Error as error:
            return error


def run_on_ray(job: Job, predictor: Predictor, device_kind: str) -> Iterator[tuple[str, Row]]:
    """One worker for each GPU or, on CPUs, for each machine, since one pipeline uses all its cores."""
    if device_kind == "gpu":
        workers, resources = int(ray.cluster_resources().get("GPU", 0)), {"num_gpus": 1}
    else:
        cores = [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        workers, resources = len(cores), {"num_cpus": min(cores, default=0)}
    if not workers:
        raise DeviceError(f"the Ray cluster has no {device_kind.upper()}")
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    parts = [{"part": pickle.dumps(part)} for part in job.parts()]
    outcomes = ray.data.from_items(parts, override_num_blocks=len(parts)).map_batches(
        _Worker,
        fn_constructor_args=(predictor, os.getcwd()),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=min(workers, len(parts))),
        **resources,  # type: ignore[arg-type]
    )
    try:
        for record in outcomes.iter_rows():
            outcome = pickle.loads(record["outcome"])
            if isinstance(outcome, Error):
                raise outcome
            yield from outcome
    except ray.exceptions.RayError as error:
        raise DeviceError(f"the Ray job failed: {str(error).strip().splitlines()[-1]}") from None
