"""The shortest way to write each layer: the most specific kind, and no parameter that has its default."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.formats.onnx.building import uniform
from pipeline.formats.onnx.draft import LARGEST, Layer, constant, is_finite
from pipeline.layers import KINDS

GLOBAL_POOLS = {"mean": "global_avg_pool", "max": "global_max_pool"}
WINDOWED_POOLS = {"avg_pool": "global_avg_pool", "max_pool": "global_max_pool"}
PAIRS = ("kernel", "stride", "dilation", "output_pad", "scale", "size")


def specific_kind(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.is_constant:
        return _constant(y)
    if y.kind in GLOBAL_POOLS and y.params["axis"] == list(range(2, y.rank)):
        return Layer(GLOBAL_POOLS[y.kind], y.shape, y.inputs)
    if y.kind in WINDOWED_POOLS and _covers_the_plane(y):
        return Layer(WINDOWED_POOLS[y.kind], y.shape, y.inputs)
    if y.kind != "reshape":
        return None
    x = y.source
    if x.params.get("keep") and x not in shared:
        collapsed = x.params["axis"] if isinstance(x.params["axis"], list) else [x.params["axis"]]
        if y.shape == tuple(size for axis, size in enumerate(x.shape) if axis not in collapsed):
            return replace(x, shape=y.shape, params={**x.params, "keep": False})
    if x.rank > 2 and y.shape == (x.shape[0], math.prod(x.shape[1:])):
        return Layer("flatten", y.shape, y.inputs)
    return replace(y, params=y.params or {"shape": y.shape or [1]})


def _constant(y: Layer) -> Layer:
    if not is_finite(y.value):
        # Weights must be finite, so the infinities of a mask are made by dividing by 0.
        finite = np.abs(y.value.astype(float)) <= LARGEST
        parts = np.where(finite, y.value, np.nan_to_num(np.sign(y.value))), finite
        return Layer("div", y.shape, tuple(_constant(constant(part, y.name)) for part in parts))
    number = uniform(y)
    return replace(y, params={"shape": y.shape or [1], "value": number}, tensors=y.tensors if number is None else {})


def _covers_the_plane(pool: Layer) -> bool:
    params, plane = pool.params, list(pool.source.shape[2:])
    return params["kernel"] == plane and params["pad"] == [0, 0] * len(plane)


def stated_params(y: Layer) -> dict[str, Any]:
    params, rank = dict(y.params), y.source.rank if y.inputs else 0
    if y.kind == "pad" and rank in (3, 4) and not any(map(any, params["widths"][:2])):
        params["pad"] = [side for sides in zip(*params.pop("widths")[2:], strict=True) for side in sides]
    if isinstance(pad := params.get("pad"), list) and pad[: rank - 2] == pad[rank - 2 :]:
        params["pad"] = _one_if_equal(pad[: rank - 2])
    params |= {name: _one_if_equal(params[name]) for name in (*PAIRS, "axis") if name in params}
    if y.kind in WINDOWED_POOLS and params["stride"] == params["kernel"]:
        params["stride"] = None
    rules = KINDS[y.kind].parameters
    if rank == 2 and params.get("axis") == 1:
        params["axis"] = next(each.default for each in rules if each.name == "axis")
    return {
        each.name: _plain(params[each.name]) for each in rules if params.get(each.name, each.default) != each.default
    }


def _one_if_equal(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(set(value)) == 1 else value


def _plain(value: Any) -> Any:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e6 else value
