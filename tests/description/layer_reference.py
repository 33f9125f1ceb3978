"""Makes docs/layers.md from what the layer kinds declare: `python tests/description/layer_reference.py`."""

from pathlib import Path

from pipeline.description.diagnostics import as_text
from pipeline.description.schema import explain
from pipeline.layers import FAMILIES
from pipeline.layers.elementwise import Binary

PAGE = Path(__file__).parents[2] / "docs" / "layers.md"
OPENING = """\
<!-- Written by tests/description/layer_reference.py from pipeline/layers/. Change those, then run it. -->

# Layers

Every built-in kind, with its parameters and the tensors it reads. [The model file](format.md) has the keys that all
layers share, such as `name` and `from`.

Shapes and axes are in N, C, H, W order, and a negative axis counts from the end. Convolutions, pools, `pad` and
`resize` also take [N, C, L]. A kind takes one input unless it says otherwise."""


def inputs(kind):
    if isinstance(kind, Binary):
        return " Two inputs of equal rank; axes of size 1 broadcast."
    return {(2, 2): " Two inputs.", (1, None): " Any number of inputs."}.get(kind.arity, "")


def default(parameter):
    return "required" if parameter.required else "" if parameter.default is None else f"`{as_text(parameter.default)}`"


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def paragraphs():
    yield OPENING
    yield " · ".join(f"[{family}](#{family.lower().replace(' ', '-')})" for family in FAMILIES)
    for family, kinds in FAMILIES.items():
        yield f"## {family}"
        if plain := [kind for kind in kinds if not kind.parameters]:
            yield table(["kind", "computes"], [[f"`{kind.name}`", kind.summary + inputs(kind)] for kind in plain])
        for kind in kinds:
            if kind.parameters:
                yield f"### `{kind.name}`"
                yield kind.summary + inputs(kind) + (f" Tensors: {kind.tensors_help}." if kind.tensors_help else "")
                rows = [[f"`{each.name}`", default(each), each.help, explain(each.type)] for each in kind.parameters]
                yield table(["parameter", "default", "meaning", "value"], rows)


def page():
    return "\n\n".join(paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
