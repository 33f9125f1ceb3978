"""A converter for each supported operator. Importing a module enters its converters in the table."""

from pipeline.formats.onnx.node import OPERATORS
from pipeline.formats.onnx.operators import (
    elementwise,
    matrices,
    normalization,
    rearranging,
    reduction,
    resampling,
    windows,
)

__all__ = ["OPERATORS", "elementwise", "matrices", "normalization", "rearranging", "reduction", "resampling", "windows"]
