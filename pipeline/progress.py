"""One line on a terminal that says what is taking time. Nothing is written anywhere else, or for quick work."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY, PERIOD = 0.5, 0.2  # seconds until the line appears, and between redraws

_lock = threading.RLock()
_texts: list[Callable[[], str]] = []  # the last one is shown
_shown = False


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _draw(text: str) -> None:
    global _shown
    with _lock:
        if text or _shown:
            sys.stderr.write(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K")
            sys.stderr.flush()
        _shown = bool(text)


@contextmanager
def _status(text: Callable[[], str]) -> Iterator[None]:
    def redraw() -> None:
        pause = DELAY
        while not done.wait(pause):
            pause = PERIOD
            with _lock:
                if _texts[-1] is text:
                    _draw(text())

    if not on_terminal():
        yield
        return
    done, painter = threading.Event(), threading.Thread(target=redraw, daemon=True)
    _texts.append(text)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
        _texts.remove(text)
        _draw("")


@contextmanager
def waiting(activity: str) -> Iterator[None]:
    start = time.monotonic()
    with _status(lambda: f"{activity}: {time.monotonic() - start:.0f} s"):
        yield


@contextmanager
def counting(done: Callable[[], int], total: int) -> Iterator[None]:
    def text() -> str:
        count = min(done(), total)
        rate = count / (time.monotonic() - start)
        left = f", {(total - count) / rate:.0f} s left" if count else ""
        return f"[{'#' * (24 * count // total):24}] {count:,} of {total:,}, {rate:,.1f}/s{left}"

    start = time.monotonic()
    with _status(text):
        yield


@contextmanager
def cleared() -> Iterator[None]:
    """Take the line away while something else is printed."""
    with _lock:
        _draw("")
        yield
