"""ONNX model → description and weights. The steps are listed in `conversion.py`."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.layers.kind import Array


def convert(
    path: str | Path, shapes: Mapping[str, Sequence[int | str]] | None = None
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The description of an ONNX file, without its `weights` key, and the float32 tensors that it claims.

    `shapes` maps an input's name to its whole shape, for inputs with free dimensions other than the batch.
    """
    if find_spec("onnx") is None:
        raise UsageError("reading ONNX needs the onnx package: pip install 'opencl-pipeline[onnx]'")
    from pipeline.formats.onnx.conversion import convert_file

    return convert_file(Path(path), shapes or {})
