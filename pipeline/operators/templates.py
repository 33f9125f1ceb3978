"""Rendering the templates in `kernels/`, and the small functions that their output calls."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.operators.target import Target
from pipeline.resources import KERNELS

if TYPE_CHECKING:
    import jinja2

_CALL = re.compile(r"(?<![\w$])([a-z][a-z0-9_]*)_(\d+)\(")


def vector(scalar: str, width: int) -> str:
    return f"{scalar}{width}" if width > 1 else scalar


def lane(name: str, index: int, width: int) -> str:
    return f"{name}.s{index:x}" if width > 1 else name


def literal(value: float) -> str:
    """The nearest float32, with enough digits to be read back exactly."""
    with np.errstate(over="ignore"):
        rounded = float(np.float32(value))
    if math.isinf(rounded):
        return "INFINITY" if rounded > 0 else "-INFINITY"
    return f"{rounded:#.9g}f"


def weighted_sum(factors: Sequence[float], terms: Sequence[str]) -> str:
    pairs = [(factor, term) for factor, term in zip(factors, terms, strict=True) if factor]
    pairs.sort(key=lambda pair: pair[0] != 1)  # starting from a bare term lets every product fuse with an addition
    return " + ".join({1: term, -1: f"-{term}"}.get(factor, f"{literal(factor)} * {term}") for factor, term in pairs)  # type: ignore[call-overload]


def at_width(code: str, width: int) -> str:
    """Turn `floatN` into `float4` and `exp_N` into `exp_4`, say."""
    return re.sub(r"(?<=[a-z])N(?![A-Za-z])", vector("", width), code.replace("_N(", f"_{width}("))


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # a program that was kept needs no templates

    from pipeline.operators.template_cache import CompiledTemplates

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(KERNELS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=CompiledTemplates(),
    )
    environment.globals.update(vector=vector, lane=lane, literal=literal, weighted_sum=weighted_sum)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def library(sources: Iterable[str], target: Target) -> str:
    """The functions of `math.cl` and `storage.cl` that the sources call, each after those it calls itself."""
    modules = [_environment().get_template(name).module for name in ("math.cl", "storage.cl")]
    functions: dict[tuple[str, str], str] = {}

    def define_calls(source: str, within: tuple[str, str] | None = None) -> None:
        for call in dict.fromkeys(_CALL.findall(source)):
            name, width = call
            macro = next((getattr(module, name) for module in modules if hasattr(module, name)), None)
            if macro and call != within and call not in functions:
                text = at_width(macro(int(width), target), int(width))
                define_calls(text, call)
                functions[call] = text

    for source in sources:
        define_calls(source)
    return "\n".join([render("prelude.cl", target=target), *functions.values()])
