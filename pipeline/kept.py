"""Results of pure functions, kept between processes. Their arguments and this package's code are the key.

An entry is a pickle. It lies beside compiled kernels, which are code too, and holds no weights.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from glob import glob
from typing import TypeVar

import numpy as np

from pipeline import cache
from pipeline.files import cache_folder
from pipeline.resources import KERNELS

T = TypeVar("T")


def _code_version() -> str:
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for folder, pattern in ((os.path.dirname(__file__), "**/*.py"), (KERNELS, "**/*.cl")):
        for name in sorted(glob(pattern, root_dir=folder, recursive=True)):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()


CODE_VERSION = _code_version()  # now, while the files are those that were imported


def once(kind: str, key: bytes, make: Callable[[], T], still_holds: Callable[[T], bool] = lambda _: True) -> T:
    entry = cache_folder() / kind / f"{hashlib.sha256(CODE_VERSION.encode() + key).hexdigest()}.zip"
    if (stored := cache.read(entry).get("value")) and still_holds(value := pickle.loads(stored)):
        return value
    value = make()
    cache.write(entry, {"value": pickle.dumps(value, pickle.HIGHEST_PROTOCOL)})
    cache.trim(entry.parent)
    return value
