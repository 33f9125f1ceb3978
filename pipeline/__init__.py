"""Describe a neural network in YAML; run it on any OpenCL device."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.errors import DeviceError, Error, InputError, ModelError, UsageError

if TYPE_CHECKING:
    from pipeline.api.cluster import Predictor
    from pipeline.api.net import Pipeline, load
    from pipeline.runtime.devices import list_devices
    from pipeline.validation import validate

__all__ = [
    "DeviceError",
    "Error",
    "InputError",
    "ModelError",
    "Pipeline",
    "Predictor",
    "UsageError",
    "list_devices",
    "load",
    "validate",
]

# pyopencl reads this once, whichever module imports it first. Its own caches fail the call when they are damaged,
# full or read-only; `pipeline.cache` replaces them.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

# Imported at first use: checking a file must not start OpenCL.
_HOMES = {
    "Pipeline": "api.net",
    "Predictor": "api.cluster",
    "list_devices": "runtime.devices",
    "load": "api.net",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
