"""An ONNX file: its graph, its opset and its stored tensors."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import numpy_helper
from onnx.external_data_helper import uses_external_data

from pipeline.errors import ModelError
from pipeline.layers.kind import Array

OLDEST_OPSET = 9
STANDARD_DOMAINS = ("", "ai.onnx")


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            model = onnx.load(path, format="protobuf", load_external_data=False)
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        except DecodeError:
            raise ModelError(f"{path} is not an ONNX model, or is cut short") from None
        if not model.graph.output:
            raise ModelError(f"{path} is not an ONNX model: it has no graph with outputs")
        if model.graph.sparse_initializer:
            raise ModelError(f"{path} has sparse tensors, which are not supported")
        self.graph = model.graph
        self.functions = {(function.domain, function.name, function.overload): function for function in model.functions}
        self.opset = self._opset(model)
        self.stored = {tensor.name: self.array(tensor) for tensor in self.graph.initializer}

    def _opset(self, model: onnx.ModelProto) -> int:
        newest = onnx.defs.onnx_opset_version()
        opset = next((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), newest)
        if not OLDEST_OPSET <= opset <= newest:
            remedy = "upgrade the onnx package" if opset > newest else "raise it with onnx.version_converter"
            raise ModelError(f"{self.path} uses opset {opset}, but {OLDEST_OPSET} to {newest} are supported; {remedy}")
        return opset

    def array(self, tensor: onnx.TensorProto) -> Array:
        """Every tensor is decoded here, so that a model cannot make us read a file outside its folder."""
        folder = self.path.parent.resolve()
        try:
            if uses_external_data(tensor):
                for location in (entry.value for entry in tensor.external_data if entry.key == "location"):
                    file = (folder / location).resolve()
                    if not file.is_relative_to(folder):
                        raise ValueError(f"its data file, {location!r}, is outside the model's folder")
                    if not file.is_file():
                        raise ValueError(f"its data file, {location!r}, is missing")
            return numpy_helper.to_array(tensor, str(folder))
        except (OSError, ValueError, TypeError, KeyError, RuntimeError, onnx.checker.ValidationError) as error:
            raise ModelError(f"{self.path}: cannot read tensor {tensor.name!r}: {error}") from None
