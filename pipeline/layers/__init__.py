"""Every kind of layer, by name."""

from pipeline.layers import (
    channelwise,
    convolution,
    elementwise,
    joining,
    matrices,
    normalization,
    pooling,
    rearranging,
    reduction,
    resampling,
)
from pipeline.layers.kind import Kind

FAMILIES: dict[str, tuple[Kind, ...]] = {
    "Convolutions": convolution.KINDS,
    "Matrix products": matrices.KINDS,
    "Channel by channel": channelwise.KINDS,
    "Normalisation": normalization.KINDS,
    "Pooling": pooling.KINDS,
    "Reductions": reduction.KINDS,
    "Element by element": elementwise.KINDS,
    "Rearranging": rearranging.KINDS,
    "Cutting and joining": joining.KINDS,
    "Padding and resizing": resampling.KINDS,
}
KINDS: dict[str, Kind] = {kind.name: kind for family in FAMILIES.values() for kind in family}
