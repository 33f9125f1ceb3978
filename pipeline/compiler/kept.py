"""Lowered programs, kept between processes. Lowering is a pure function, so its arguments and its code are the key.

An entry is a pickle. It lies beside compiled kernels, which are code too, and holds no weights.
"""

import hashlib
import json
import pickle
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import cache
from pipeline.compiler.program import Program
from pipeline.files import cache_folder
from pipeline.graph.graph import Graph
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target
from pipeline.resources import KERNELS


def _code_version() -> str:
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for path in sorted([*Path(cache.__file__).parent.rglob("*.py"), *KERNELS.rglob("*.cl")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


CODE_VERSION = _code_version()  # now, while the files are those that were imported


def lower_once(graph: Graph, target: Target, choices: Mapping[str, Choice]) -> Program:
    key = json.dumps([CODE_VERSION, graph, target, dict(choices)], default=_plain)
    entry = cache_folder() / "programs" / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"
    if stored := cache.read(entry).get("program"):
        return pickle.loads(stored)
    from pipeline.compiler.lowering import lower  # importing it takes longer than reading an entry

    program = lower(graph, target, choices)
    cache.write(entry, {"program": pickle.dumps(program, pickle.HIGHEST_PROTOCOL)})
    cache.trim(entry.parent)
    return program


def _plain(value: Any) -> Any:
    """A `repr` can leave things out, and a whole pickle differs with the order of sets and with what is shared."""
    if is_dataclass(value):
        return [type(value).__name__, *(getattr(value, field.name) for field in fields(value))]
    return sorted(value) if isinstance(value, frozenset) else pickle.dumps(value).hex()
