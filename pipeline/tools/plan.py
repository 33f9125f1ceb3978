"""What a model compiles to, as plain data and as a page. No weights are read and no kernel is built."""

import math
from pathlib import Path
from typing import Any

from pipeline.api.engine import Tuning, choices_for
from pipeline.compiler.kept import lower_once
from pipeline.description.model import Model
from pipeline.graph.build import build_graph
from pipeline.operators.operator import Operator
from pipeline.runtime.devices import Device
from pipeline.runtime.targets import describe
from pipeline.tools.units import in_bytes, in_flops

Record = dict[str, Any]


def describe_operator(index: int, operator: Operator) -> Record:
    return {
        "index": index,
        "kind": operator.kind,
        "layers": list(operator.layers),
        "method": operator.method,
        "choice": str(operator.choice),
        "config_id": operator.config_id,
        "shape": list(operator.output.shape),
        "layout": operator.output.layout,
        "dtype": operator.output.dtype,
        "launches": len(operator.launches),
        "flops": operator.flops,
        "traffic_bytes": operator.traffic,
    }


def make_plan(model: Model, device: Device, tuning: Tuning = None) -> Record:
    graph = build_graph(model)
    program = lower_once(graph, describe(device), choices_for(device, tuning))
    places = program.memory.places
    operators = []
    for index, operator in enumerate(program.operators):
        storage, place = operator.output.storage, places.get(operator.output.storage)
        where = {"storage": storage.role, "buffer": place and place.buffer, "offset": place and place.offset}
        operators.append(describe_operator(index, operator) | where | {"unfused": operator.unfused})
    fields = ("buffer", "offset", "size", "first", "last")
    stored = {name for node in graph.nodes for name in node.tensors.values()}
    return {
        "model": model.name,
        "device": device.name,
        "operators": operators,
        "arena": [
            {"name": storage.name} | {key: getattr(place, key) for key in fields} for storage, place in places.items()
        ],
        "arena_buffers": program.memory.arena_buffers,
        "totals": {
            "operators": len(operators),
            "launches": sum(operator["launches"] for operator in operators),
            "parameters": sum(math.prod(model.tensors[name].shape) for name in stored),
            "flops": sum(operator["flops"] for operator in operators),
            "weight_bytes": program.memory.weight_bytes,
            "arena_bytes": program.memory.arena_bytes,
            "live_bytes": program.memory.live_bytes,
        },
        "graph": {
            "inputs": [{"name": port.name, "shape": port.shape} for port in graph.inputs],
            "layers": [{"name": n.name, "kind": n.kind, "inputs": n.inputs, "shape": n.shape} for n in graph.nodes],
            "outputs": [{"name": port.name, "from": port.value, "shape": port.shape} for port in graph.outputs],
            "blocks": list(model.aliases),
        },
    }


def place_of(operator: Record) -> str:
    """The offset of its output in the arena, or else where that is kept."""
    if operator["offset"] is None:
        return operator["storage"]
    return f"{operator['buffer']}:" * bool(operator["buffer"]) + f"{operator['offset']:,}"


def totals(plan: Record) -> list[str]:
    total = plan["totals"]
    return [
        f"{total['operators']:,} operators in {total['launches']:,} launches",
        f"{total['parameters']:,} parameters, {in_bytes(total['weight_bytes'])} on the device",
        f"{in_flops(total['flops'])} for each call",
        f"arena {in_bytes(total['arena_bytes'])}, of which at most {in_bytes(total['live_bytes'])} is alive at once",
    ]


def as_page(plan: Record) -> str:
    from jinja2 import Environment, FileSystemLoader

    pages = Environment(loader=FileSystemLoader(Path(__file__).parent / "page"), autoescape=True)
    pages.filters.update(place=place_of, flops=in_flops)
    return pages.get_template("plan.html").render(plan=plan, totals=totals(plan))
