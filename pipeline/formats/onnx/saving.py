"""Write an imported model: YAML with a line for each layer, and a safetensors file."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import yaml

from pipeline.description.limits import MAX_BYTES
from pipeline.errors import ModelError
from pipeline.files import output_file
from pipeline.layers.kind import Array


def weights_path(path: Path) -> Path:
    return path.with_suffix(".safetensors")


def save(description: Mapping[str, Any], tensors: dict[str, Array], path: Path) -> None:
    """Neither file takes its name before both are written."""
    if tensors:
        description = {**description, "weights": weights_path(path).name}
    text = as_yaml(description).encode()
    if len(text) > MAX_BYTES:
        raise ModelError(f"the description would take {len(text):,} bytes; the limit is {MAX_BYTES:,}")
    with output_file(path) as file:
        file.write(text)
        file.flush()
        if tensors:
            with output_file(weights_path(path)) as weights:
                weights.write(safetensors.numpy.save(tensors))


def as_yaml(description: Mapping[str, Any]) -> str:
    lines = [_entry(key, value) for key, value in description.items() if not isinstance(value, dict | list)]
    lines += ["", "inputs:", *(f"  {_entry(*each)}" for each in description["inputs"].items()), "", "layers:"]
    for layer in description["layers"]:
        lines.append(f"  - {layer if isinstance(layer, str) else _entry(*layer, *layer.values())}")
    lines += ["", "outputs:", *(f"  {_entry(*each)}" for each in description["outputs"].items())]
    return "\n".join(lines) + "\n"


def _entry(key: str, value: Any) -> str:
    return f"{_flow(key)}: {_flow(value)}"


class _OneLine(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_str)


def _flow(value: Any) -> str:
    text = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
