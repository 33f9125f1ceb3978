"""Other libraries' arrays, as NumPy's."""

from typing import Any

import numpy as np

from pipeline.errors import Error
from pipeline.layers.kind import Array


def as_array(value: Any, subject: str, error: type[Error]) -> Array:
    """Real numbers from anything with `__array__` or host DLPack, without a copy where that is possible."""
    try:
        if hasattr(value, "detach"):  # PyTorch hands over neither a tensor that records gradients nor a bfloat16 one
            value = value.detach()
            value = value.float() if "bfloat16" in str(value.dtype) else value
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as cause:
        raise error(f"{subject} cannot be read as an array: {cause}") from None
    if not (array.ndim or isinstance(value, np.ndarray)) and array.dtype.kind not in "fiub":
        raise error(f"{subject} must be an array of real numbers, not a {type(value).__name__}")
    require_real(array.dtype, subject, error)
    return array


def require_real(dtype: np.dtype, subject: str, error: type[Error]) -> None:
    if dtype.kind not in "fiub" and dtype.name != "bfloat16":
        raise error(f"{subject} must be an array of real numbers, not of {dtype}")
