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


def start() -> None:
    # Imports and compiling make many objects and little garbage: looking for it would slow the start and the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # Decoding threads need the interpreter only for moments, and would wait 5 ms each time that this one has it.
    sys.setswitchinterval(0.0005)
    # NumPy's idle threads would spin on every core for the first tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    signal.signal(signal.SIGTERM, _leave)
    main(prog_name="pipeline")


if __name__ == "__main__":
    start()
