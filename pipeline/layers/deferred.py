"""NumPy, imported when a reference first runs. Checking a file needs only shapes, and would take a third longer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "np"]


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("numpy"), name)


if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    np, Array = _NumPy(), Any
