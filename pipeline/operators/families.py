"""Which function configures each kind of node."""

from collections.abc import Callable, Iterable

from pipeline import layers
from pipeline.layers.kind import Kind
from pipeline.operators import convolution, elementwise, matrices, rearranging, reduction, resampling, window
from pipeline.operators.operator import Draft, Operator

Configure = Callable[[Draft], None]


def _all(kinds: Iterable[Kind], configure: Configure) -> dict[str, Configure]:
    return {kind.name: configure for kind in kinds}


_CONFIGURE: dict[str, Configure] = {
    **_all((*layers.elementwise.KINDS, *layers.channelwise.KINDS), elementwise.configure_elementwise),
    **_all(layers.convolution.KINDS, convolution.configure_convolution),
    **_all(layers.normalization.KINDS, reduction.configure_normalization),
    **_all(layers.pooling.KINDS, window.configure_pool),
    **_all(layers.reduction.KINDS, reduction.configure_reduction),
    **_all(layers.rearranging.KINDS, rearranging.configure_shuffle),
    **_all(layers.joining.KINDS, rearranging.configure_join),
    "batch_norm": elementwise.configure_batch_norm,
    "conv_transpose": convolution.configure_transposed,
    "convert": rearranging.configure_conversion,
    "dense": matrices.configure_dense,
    "local_response_norm": window.configure_local_response_norm,
    "matmul": matrices.configure_matmul,
    "pad": resampling.configure_pad,
    "resize": resampling.configure_resize,
}


def configure(draft: Draft) -> Operator:
    _CONFIGURE[draft.node.kind](draft)
    return draft.finish()
