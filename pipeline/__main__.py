"""The `pipeline` process: the commands, and the settings that only a process of our own may change."""

import atexit
import gc
import os
import signal
import sys

from pipeline.cli import main


def _leave(number: int, frame: object) -> None:
    """Exit in order, so that unfinished files are removed. A second signal does not wait for that."""
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(128 + number)


def _end_quickly(statuses: list[int]) -> None:
    """Skips taking the interpreter and the drivers apart, which is a twentieth of a short run."""
    for status in statuses:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status)


def start() -> None:
    statuses: list[int] = []
    atexit.register(_end_quickly, statuses)  # now, so that it is the last to run
    # Imports and compiling make many objects and little garbage: looking for it would slow the start.
    gc.set_threshold(200_000)
    # Decoding threads need the interpreter only for moments, and would wait 5 ms each time that this one has it.
    sys.setswitchinterval(0.0005)
    # NumPy's idle threads would spin on every core for the first tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    signal.signal(signal.SIGTERM, _leave)
    try:
        main(prog_name="pipeline")
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise


if __name__ == "__main__":
    start()
