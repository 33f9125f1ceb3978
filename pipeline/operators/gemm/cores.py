"""Which core multiplies on which device."""

from dataclasses import replace

from pipeline.operators.gemm import local, mma, patch, sparse, tiled, vector, wgmma
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft

_CORES = {
    "vector": vector,
    "sparse": sparse,
    "tiled": tiled,
    "mma": mma,
    "local": local,
    "wgmma": wgmma,
    "patch": patch,
}


def core_choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    """The likeliest to be fastest come first."""
    target = draft.target
    if target.is_cpu:
        return [*sparse.choices(draft, product, method), *vector.choices(draft, product, method)]
    if "ptx" not in target.features:
        return tiled.choices(draft, product, method)
    # Chains and the resident kernel fix the work-group's size, and have small products.
    is_free = "wgmma" in target.features and not draft.strip and "resident" not in target.features
    found: list[tuple[float, Choice]] = []
    for core in (mma, wgmma, patch) if is_free else (mma, local):
        timed = [(core.cycles(draft, product, choice), choice) for choice in core.candidates(draft, product, method)]
        found += sorted(timed, key=lambda pair: pair[0])[: core.KEPT]
    return [choice for _, choice in sorted(found, key=lambda pair: pair[0])]


def multiply(draft: Draft, product: Product, choice: Choice) -> None:
    body = _CORES[choice.core].configure(draft, product, choice)
    draft.launches.append(replace(body, in_place=product.epilogue.in_place(others=product.operands)))
