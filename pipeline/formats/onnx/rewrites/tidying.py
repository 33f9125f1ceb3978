"""Small rules that remove or merge steps."""

from pipeline.formats.onnx.building import affine, binary, is_scaling, permute, reshape
from pipeline.formats.onnx.draft import Layer, Rule, layer
from pipeline.layers import KINDS
from pipeline.layers.elementwise import Binary


def drop_needless(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.kind == "identity":
        return y.source
    if y.kind == "reshape":
        return reshape(y.source, y.shape)
    if y.kind == "permute":
        return permute(y.source, y.params["axes"])
    if isinstance(KINDS.get(y.kind), Binary) and any(each.kind == "expand" for each in y.inputs):
        broadcast = binary(y.kind, *(each.source if each.kind == "expand" else each for each in y.inputs))
        return broadcast if broadcast.shape == y.shape else None
    return None


def merge_equal() -> Rule:
    """Exporters repeat a subexpression, such as x − mean(x), which would hide that two layers read the same value."""
    seen: dict[tuple[object, ...], Layer] = {}

    def rule(y: Layer, shared: set[Layer]) -> Layer | None:
        if y.tensors or not y.inputs:
            return None
        return seen.setdefault((y.kind, y.shape, y.inputs, repr(y.params)), y)

    return rule


def merge_scalings(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.kind != "affine" or not is_scaling(y.source):
        return None
    scale = y.params["scale"] * y.source.params["scale"]
    return affine(y.source.source, scale, y.params["shift"]) if 1e-30 < abs(scale) < 1e30 else None


def scale_after_product(y: Layer, shared: set[Layer]) -> Layer | None:
    """Attention scales its queries and keys; after their product, the scaling needs no kernel of its own."""
    if y.kind != "matmul":
        return None
    operands, scale = list(y.inputs), 1.0
    for index, each in enumerate(y.inputs):
        if is_scaling(each) and each not in shared and 1e-2 < abs(each.params["scale"]) < 1e2:
            operands[index], scale = each.source, scale * each.params["scale"]
    return affine(layer("matmul", *operands), scale)
