"""Run random networks on the default device, and print each one that does not match the float64 reference.

python -m tests.engine.random_networks --count 2000 --seed 1 --jobs 2
python -m tests.engine.random_networks --replay case.json
"""

import argparse
import faulthandler
import json
import multiprocessing
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import hypothesis

from tests.engine.harness import GUARD_BYTES, STYLES, Network, at_random, target_for
from tests.engine.strategies import cases
from tests.nvidia.emulating import emulated

PATIENCE = 600  # seconds, after which a network counts as hanging


def seeded(count, seed=0):
    """Hypothesis's settings for a fixed run. It does not shrink, since each attempt would compile new kernels."""
    settings = hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: hypothesis.seed(seed)(settings(test))


def draw_case(seed, number, usual=None):
    """The same case whatever others are drawn. Hypothesis starts with the simplest example, which is passed over."""
    drawn = []

    @seeded(2, seed * 2**32 + number)
    @hypothesis.given(cases(usual=usual))
    def collect(case):
        drawn.append(case)

    collect()
    return drawn[-1]


def lower_case(case, target):
    only_vendor_kernels = {"portable": False} if case.get("style") == "hopper" else {}
    network = Network(case["model"], seed=case["seed"], options=only_vendor_kernels)
    changes = dict(case["target"])
    if (width := changes.pop("vector_width", 16)) < target.vector_width:  # an older CPU
        changes |= {"vector_width": width, "registers": 16, "features": target.features - {"bf16_dot", "avx512"}}
    if case.get("separate") and not target.is_cpu:
        changes["features"] = target.features - {"resident"}
    target, pick = replace(target, **changes), at_random(case["seed"]) if case["tuned"] else None
    program = network.lower(target, pick)
    if case["split_arena"]:
        tensors = [*program.inputs.values(), *program.outputs.values()]
        storages = [*(tensor.storage for tensor in tensors), *(s for op in program.operators for s in op.storages())]
        largest = max(storage.size for storage in storages)
        program = network.lower(replace(target, max_allocation=largest + 2 * GUARD_BYTES), pick)
    return network, program


def check_case(case):
    """Raises if the case fails. Returns how many of its outputs were compared, and how many it has."""
    with (
        emulated() if case.get("style") == "hopper" else nullcontext(target_for(case.get("style", "device"))) as target
    ):
        network, program = lower_case(case, target)
        network.check(program, every_output=False)
    return len(network.comparable), len(network.graph.outputs)


def _attempt(case):
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        return check_case(case)
    except AssertionError as error:
        return str(error) or traceback.format_exc(limit=-3)
    except Exception:
        return traceback.format_exc(limit=-4)[:4000]
    finally:
        faulthandler.cancel_dump_traceback_later()


def _work(numbers, arguments):
    """Each job has a process of its own, so that a kernel that crashes costs one network."""
    tally, process = Counter(), None
    for number in numbers:
        process = process or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        case = process.submit(draw_case, arguments.seed, number, arguments.usual).result() | {"style": arguments.style}
        try:
            outcome = process.submit(_attempt, case).result()
        except BrokenProcessPool:
            outcome = "the process crashed or hung"
        if isinstance(outcome, str):
            print(f"FAILED network {number}: {outcome}\n{json.dumps(case)}\n", flush=True)
            tally["failed"] += 1
            process = process.shutdown()  # a fault can leave a GPU's context unusable
        else:
            tally.update(matched=outcome[0] > 0, uncompared=outcome[0] == 0, compared=outcome[0], outputs=outcome[1])
        if (number + 1) % 50 == 0:
            print(f"reached network {number + 1}", file=sys.stderr, flush=True)
    if process:
        process.shutdown()
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first network")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--style", choices=[*STYLES, "hopper"], default="device", help=f"{target_for.__doc__} Or an emulated H100."
    )
    parser.add_argument("--usual", action="store_const", const=True, help="only the blocks of real networks")
    parser.add_argument("--replay", type=Path, help="a file that holds the line of JSON printed for a failure")
    arguments = parser.parse_args()
    if arguments.replay:
        print("{} of {} outputs compared, and matched".format(*check_case(json.loads(arguments.replay.read_text()))))
        return 0

    numbers = iter(range(arguments.first, arguments.first + arguments.count))
    with ThreadPoolExecutor(arguments.jobs) as threads:
        tally = sum(threads.map(lambda _: _work(numbers, arguments), range(arguments.jobs)), Counter())
    print(
        f"{arguments.count} networks: {tally['matched']} matched, {tally['failed']} failed, "
        f"{tally['uncompared']} ran but had only ill-conditioned outputs; "
        f"{tally['compared']} of {tally['outputs']} outputs were compared"
    )
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
