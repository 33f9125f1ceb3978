"""Normalisations that were written out as arithmetic."""

from pipeline.formats.onnx.draft import Layer, layer


def _inside(y: Layer | None, *kinds: str) -> Layer | None:
    """x, if y is kinds[0](kinds[1](… x))."""
    for kind in kinds:
        y = y.source if y and y.kind == kind else None
    return y


def _quotient(y: Layer) -> tuple[Layer, Layer] | None:
    if y.kind == "div":
        return y.inputs[0], y.inputs[1]
    pairs = (y.inputs, y.inputs[::-1]) if y.kind == "mul" else ()
    return next(((above, below.source) for above, below in pairs if below.kind == "reciprocal"), None)


def layer_norm(y: Layer, shared: set[Layer]) -> Layer | None:
    """(x − mean(x)) / sqrt(variance + eps)."""
    if not (parts := _quotient(y)) or parts[0].kind != "sub" or not (variance := _inside(parts[1], "sqrt", "affine")):
        return None
    centred, guard = parts[0], parts[1].source.params
    x, mean = centred.inputs
    if _inside(mean, "mean") is not x or guard["scale"] != 1 or guard["shift"] < 0:
        return None
    if variance.kind == "sub":  # mean(x²) − mean(x)²
        squared = x if _inside(variance.inputs[1], "square") is mean else None
        variance = variance.source
    else:
        squared = centred
    if not squared or _inside(variance, "mean", "square") is not squared or variance.params != mean.params:
        return None
    return layer("layer_norm", x, eps=guard["shift"], axis=mean.params["axis"], gamma=False, beta=False)


def group_norm(y: Layer, shared: set[Layer]) -> Layer | None:
    """An instance norm of [N, groups, rest]."""
    x = _inside(y, "reshape", "instance_norm", "reshape")
    if not x or x.shape != y.shape or x.rank < 2:
        return None
    rows, groups = y.source.shape[:2]
    if rows != x.shape[0] or x.shape[1] % groups:
        return None
    return layer("group_norm", x, groups=groups, **y.source.params)


def l2_norm(y: Layer, shared: set[Layer]) -> Layer | None:
    """x / max(‖x‖, eps)."""
    if not (parts := _quotient(y)) or _inside(parts[1], "clip", "sqrt", "sum", "square") is not parts[0]:
        return None
    x, length = parts
    if length.params["max"] is not None or length.params["min"] < 0:
        return None
    return layer("l2_norm", x, eps=length.params["min"], axis=length.source.source.params["axis"])
