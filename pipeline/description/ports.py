"""The `inputs` and `outputs` sections."""

from pathlib import Path
from typing import Any

from pipeline.description.building import require_bounded
from pipeline.description.diagnostics import Echo, Fault, Report, as_text, quote
from pipeline.description.document import Map
from pipeline.description.limits import MAX_LABEL_BYTES
from pipeline.description.model import Image, Input, Output, Position
from pipeline.description.parsing import decode
from pipeline.description.schema import INPUT, OUTPUT
from pipeline.description.scope import Scope
from pipeline.description.values import Environment
from pipeline.layers.kind import Shape, show
from pipeline.resources import MODELS


def read_input(inputs: Map, name: str, environment: Environment) -> Input:
    if name in ("", "previous"):
        raise Fault("name", f"an input cannot be named {quote(name)}", inputs.key_at[name])
    stated = environment.settle(inputs, name, INPUT)
    sizes, at = stated["shape"], stated.at["shape"]
    if "batch" in sizes[1:]:
        raise Fault("value", "only the first entry of `shape` may be `batch`", at)
    shape = tuple(environment.context.batch if size == "batch" else int(size) for size in sizes)
    require_bounded(shape, at)
    port = Input(name, shape, sizes[0] == "batch", _layout(stated, shape))
    if "image" not in stated:
        return port
    return Input(name, shape, port.batched, port.layout, _image(stated["image"], port, stated.key_at["image"]))


def inner_shape(port: Input) -> Shape:
    """In N, C, H, W order, as the layers see it."""
    return (port.shape[0], port.shape[3], *port.shape[1:3]) if port.layout == "nhwc" else port.shape


def _layout(stated: Map, shape: Shape) -> str:
    layout = stated.get("layout", "nchw")
    if layout == "nhwc" and len(shape) != 4:
        raise Fault("shape", f"`nhwc` orders a 4-D array, but this one is {show(shape)}", stated.at["layout"])
    return layout


def _image(stated: Map, port: Input, at: Position) -> Image:
    shape, order = inner_shape(port), stated.get("order", "rgb")
    if len(shape) != 4:
        raise Fault("shape", f"a photo needs a 4-D input, but the shape is {show(port.shape)}", at)
    channels = 1 if order == "gray" else 3
    if shape[1] != channels:
        hint = (
            "; if the channels come last, say `layout: nhwc`" if shape[3] == channels and port.layout == "nchw" else ""
        )
        hint = hint or ("; for one channel, say `order: gray`" if shape[1] == 1 else "")
        message = f"a photo in {order} has {channels} channel(s), but {show(port.shape)} has {shape[1]}{hint}"
        raise Fault("shape", message, at)
    fields = dict(stated)
    for key in stated.keys() & {"mean", "std"}:
        fields[key] = tuple(map(float, stated[key] if isinstance(stated[key], list) else [stated[key]]))
        if len(fields[key]) > channels:
            raise Fault("shape", f"`{key}` has {len(fields[key])} values, but gray has one channel", stated.at[key])
    if 0 in fields.get("std", ()):
        raise Fault("value", "`std` cannot be 0: the values are divided by it", stated.at["std"])
    if resize := stated.get("resize"):
        fields["resize"] = tuple(map(int, resize)) if isinstance(resize, list) else int(resize)
    return Image(**fields)


def read_output(outputs: Map, name: str, scope: Scope, folder: Path) -> Output:
    stated = scope.environment.settle(outputs, name, OUTPUT, text=True)
    if not isinstance(stated, Map):
        return output_at(name, as_text(stated), scope, outputs.at[name])
    port = output_at(name, as_text(stated["from"]), scope, stated.at["from"])
    shape, layout, labels = port.shape, _layout(stated, port.shape), None
    if "labels" in stated:
        report, classes = scope.environment.context.report, shape[:2][-1]
        labels = _labels(stated["labels"], folder, stated.at["labels"], report)
        if len(labels) != classes:
            message = f"there are {len(labels)} labels, but {quote(name)} is {show(shape)}, with {classes} classes"
            raise Fault("labels", message, stated.at["labels"])
    return Output(name, port.source, (shape[0], *shape[2:], shape[1]) if layout == "nhwc" else shape, layout, labels)


def output_at(name: str, path: str, scope: Scope, at: Position) -> Output:
    value = scope.find(path, at)
    if value.shape is None:
        raise Echo
    return Output(name, value.source, value.shape)


def _labels(stated: Any, folder: Path, at: Position, report: Report) -> tuple[str, ...]:
    if isinstance(stated, list):
        return tuple(map(as_text, stated))
    try:
        # A copy of a shipped model finds the shipped labels, wherever it is put.
        path = next((path for path in (folder / stated, MODELS / stated) if path.is_file()), None)
        if path is None:
            raise Fault("labels", f"there is no file {quote(stated)} in {folder}", at)
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise Fault("limit", f"{quote(stated)} is larger than {MAX_LABEL_BYTES // 2**20} MiB", at)
        report.files[folder / stated] = None
        content = report.files[path] = path.read_bytes()
        return tuple(line.strip() for line in decode(content).rstrip().splitlines())
    except OSError as error:
        raise Fault("labels", f"cannot read {quote(stated)}: {error.strerror}", at) from None
    except UnicodeDecodeError:
        raise Fault("labels", f"{quote(stated)} is not UTF-8 or UTF-16 text; save it as UTF-8", at) from None
