"""Turn what an exporter spelt out into the layers that a person would have written, which also fuse best."""

from pipeline.formats.onnx.draft import Outputs, rewrite
from pipeline.formats.onnx.rewrites.absorption import absorb_operand
from pipeline.formats.onnx.rewrites.activations import gated_activation, hard_sigmoid
from pipeline.formats.onnx.rewrites.channels_last import cancel_transposes
from pipeline.formats.onnx.rewrites.norms import group_norm, l2_norm, layer_norm
from pipeline.formats.onnx.rewrites.shuffles import named_shuffle, permute_last
from pipeline.formats.onnx.rewrites.tidying import drop_needless, merge_equal, merge_scalings, scale_after_product


def simplify(outputs: Outputs) -> Outputs:
    outputs = rewrite(outputs, drop_needless, merge_equal())
    outputs = rewrite(outputs, hard_sigmoid, gated_activation, layer_norm, group_norm, l2_norm)
    outputs = rewrite(outputs, drop_needless, named_shuffle, permute_last, scale_after_product, merge_scalings)
    return rewrite(cancel_transposes(outputs), absorb_operand)
