"""Whatever a caller hands over → the arrays that an engine takes, or an error that says what is wrong."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.description.model import Image, Input
from pipeline.errors import InputError
from pipeline.formats.arrays import as_array
from pipeline.layers.kind import Array, Shape, show


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, nothing is an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_image(value: Any) -> bool:
    return _is_instance(value, "PIL.Image", "Image")


def is_photo(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | bytes) or is_image(value)


def is_on_device(value: Any) -> bool:
    return _is_instance(value, "pyopencl.array", "Array")


def require_names(ports: Sequence[Input], given: Mapping[str, Any]) -> None:
    names = [port.name for port in ports]
    if not isinstance(given, Mapping):
        raise InputError(f"expected a mapping with the inputs {', '.join(names)}, not a {type(given).__name__}")
    if set(given) != set(names):
        raise InputError(
            f"the model's inputs are {', '.join(names)}, but it got {', '.join(map(str, given)) or 'none'}"
        )


def require_shape(port: Input, shape: Shape) -> None:
    def fits(shape: Shape) -> bool:
        return len(shape) == len(port.shape) and shape[port.batched :] == port.shape[port.batched :]

    if fits(shape):
        return
    advice = ""
    if fits((1, *shape)):
        advice = "; add the batch axis, as in x[None]"
    elif len(shape) == len(port.shape) and shape[1:] == port.shape[1:]:
        advice = "; for any number of rows, write `batch` as the first entry of its shape"
    elif len(shape) == 4 and fits((shape[0], shape[3], *shape[1:3])):
        advice = "; it has the channels last: transpose it, or give the input `layout: nhwc`"
    wanted = ", ".join(map(str, ("batch", *port.shape[1:]) if port.batched else port.shape))
    raise InputError(f"the input `{port.name}` must be [{wanted}], but is {show(shape)}{advice}")


def count_rows(ports: Sequence[Input], arrays: Mapping[str, Any]) -> int | None:
    """None if no input has a batch axis."""
    counts = {port.name: arrays[port.name].shape[0] for port in ports if port.batched}
    if len(set(counts.values())) > 1:
        raise InputError("the inputs differ in rows: " + ", ".join(f"`{name}` has {n}" for name, n in counts.items()))
    return next(iter(counts.values()), None)


def host_array(port: Input, value: Any) -> Array:
    """float32 of the input's shape, with any number of rows; or, for photos, uint8 [N, H, W, C]."""
    photos = value if isinstance(value, list | tuple) else [value]
    if photos and all(map(is_photo, photos)):
        from pipeline.formats.photos import read_photo

        require_shape(port, (len(photos), *port.shape[1:]))
        return np.ascontiguousarray(np.stack([read_photo(photo, port) for photo in photos]))
    array = as_array(value, f"the input `{port.name}`", InputError)
    require_shape(port, array.shape)
    try:
        with np.errstate(over="raise"):
            return np.require(array, np.float32, ["C", "A", "E"])
    except FloatingPointError:
        raise InputError(f"the input `{port.name}` holds a value too large for float32") from None


def normalisation(port: Input) -> tuple[Array, Array]:
    """The factor and the shift, for each channel, that take a photo's bytes to the input's values."""
    image, channels = port.image or Image(), port.shape[3 if port.layout == "nhwc" else 1]
    mean, std = np.broadcast_to(image.mean, channels), np.broadcast_to(image.std, channels)
    return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)


def device_array(port: Input, value: Any, queue: Any, dtype: str) -> Any:
    subject = f"the input `{port.name}`"
    if not is_on_device(value):
        raise InputError(f"{subject} is on the host and another is on the device: put all in one place")
    if value.queue is None or value.queue != queue:
        raise InputError(f"{subject} is on another queue: make it with pyopencl.array.to_device(net.queue, x)")
    types = dict.fromkeys(["float32", {"f16": "float16", "bf16": "bfloat16"}.get(dtype, "float32")])
    if value.dtype.name not in types:
        raise InputError(f"{subject} is {value.dtype.name}, but on the device it must be {' or '.join(types)}")
    require_shape(port, value.shape)
    if not value.flags.c_contiguous:
        raise InputError(f"{subject} is a strided view, but on the device it must be contiguous")
    return value.copy(queue) if value.offset else value
