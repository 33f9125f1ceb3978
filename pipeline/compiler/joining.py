"""Configure the nodes of a chain, and join their bodies into one operator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipeline.compiler.chains import Chain
from pipeline.compiler.cuts import Cut, Part, link_dtype
from pipeline.compiler.pairs import summed_axis
from pipeline.operators import links
from pipeline.operators.body import Body
from pipeline.operators.chain import Stage, chain, image_link, pixel_stride
from pipeline.operators.convolution import convolution_product
from pipeline.operators.families import configure
from pipeline.operators.gemm import interleaving, pair, stem
from pipeline.operators.matrices import dense_product
from pipeline.operators.operator import Chooser, Draft, Operator
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor, coalesce

_STAGED = ""  # names a staged input, while epilogues go on reading the original; no layer has this name
_FILL_REGISTERS = 88  # a pair has at least as many free before its first product


def join_strips(
    found: Chain, cut: Cut, given: Mapping[str, Tensor], output: Tensor, means: Tensor | None, chooser: Chooser
) -> Operator:
    target, operands, images, dtype = cut.target, dict(given), output.shape[0], link_dtype(cut.nodes[0], cut.target)

    def line_of(part: Part) -> int:
        return part.shape[3] * pixel_stride(target, part.channels, dtype)

    stages, operators, source = [], [], cut.parts[0]
    if cut.crowd and not cut.interleaves:
        x = operands[cut.nodes[0].inputs[0]]
        link = operands[_STAGED] = image_link(target, x.storage.name, source.shape, dtype, source.lines, source.slab)
        body = links.fill(target, [links.pixels(x)], links.pixels(link), source.pixels, cut.registers, source.slab)
        stages.append(Stage(body, source.shape[2], link, line_of(source), slab=source.slab))
    for node, part in zip(cut.nodes, cut.parts[1:], strict=True):
        result = output
        if node is not cut.nodes[-1] or cut.drains:
            result = operands[node.name] = image_link(target, node.name, node.shape, dtype, part.lines, part.slab)
        is_first, window = node is cut.nodes[0], node.params.get("window")
        reader = replace(node, inputs=(_STAGED,)) if is_first and stages else node
        draft = Draft(reader, operands, result, target, chooser, part.lines, images * cut.strips, part.slab)
        draft.registers, draft.staged = cut.registers, is_first and cut.interleaves
        operators.append(configure(draft))
        if draft.feed:
            stages.append(draft.feed)
            window = replace(node.params["window"], pad=(0, 0, 0, 0))
        (body,) = draft.launches
        stages.append(
            Stage(body, node.shape[2], None if result is output else result, line_of(part), window, part.slab)
        )
    if cut.drains:
        body = links.drain(target, result, output, cut.strip, cut.slab, means)
        stages.append(Stage(body, output.shape[2], slab=cut.slab))
    body = chain(target, stages, images, cut.strip, cut.slabs, cut.crowd or 2, cut.band)
    return _joined(found, operators, body, output)


def join_pair(
    found: Chain,
    sizes: pair.Sizes,
    operands: Mapping[str, Tensor],
    results: Sequence[Tensor],
    target: Target,
    chooser: Chooser,
) -> Operator:
    """`results` are where the two products go."""
    *norms, first, second = found.nodes
    target, tall, axis = replace(target, fixed_group=found.choice.group), found.choice.group // 2, summed_axis(first)
    assert axis is not None
    shape = (*first.shape[:axis], sizes.depth, *first.shape[axis + 1 :])
    link = pair.rows_link("rows", shape, axis, first.options.dtype, tall)
    operands = {**operands, first.name: results[0], **{norm.name: link for norm in norms}}
    drafts = [Draft(node, operands, y, target, chooser) for node, y in zip((first, second), results, strict=True)]
    products = [dense_product(each) if each.node.kind == "dense" else convolution_product(each)[0] for each in drafts]
    operators = [configure(Draft(n, operands, link, target, chooser, tall, sizes.rows // tall or 1)) for n in norms]
    rows = replace(link, axes=(coalesce([(sizes.rows, 8)]), link.axes[axis]))
    sources = [products[0].matrix.merge([1], [2]), *([products[0].shortcut.x] if products[0].shortcut else [])]
    feed = operators[0].launches[0] if norms else links.fill(target, sources, rows, tall, _FILL_REGISTERS)
    stages = [
        Stage(feed, sizes.rows, link, 8),
        Stage(pair.configure(drafts, products, rows, sizes, found.choice), sizes.rows),
    ]
    body = chain(target, stages, 1, tall, crowd=sizes.groups_per_unit(target, found.choice))
    # Only the first result is worth writing in place: it is the wide one.
    others = (*products[0].operands, *products[1].epilogue.tensors(), *(each.tensor for each in feed.arguments))
    body = replace(body, in_place=products[0].epilogue.in_place(others=others))
    return _joined(found, [*operators, *(draft.finish() for draft in drafts)], body, results[1])


def join_stem(
    found: Chain, operands: Mapping[str, Tensor], output: Tensor, target: Target, chooser: Chooser
) -> Operator:
    (conv, _), (strip, crowd) = found.nodes, found.choice.tile
    target, unstored = replace(target, fixed_group=stem.THREADS), Tensor.new(conv.name, "scratch", conv.shape)
    draft = Draft(conv, operands, unstored, target, chooser, 2 * strip + 1)
    original, epilogue = convolution_product(draft)
    product = interleaving.interleaved(draft, original)
    interleaving.fill(draft, original, product)
    last = stem.configure(draft, product, epilogue, output)
    assert draft.feed
    body = chain(target, [draft.feed, last], output.shape[0], strip, last.body.extent[1], crowd)
    return _joined(found, [draft.finish()], body, output)


def _joined(found: Chain, parts: Sequence[Operator], body: Body, output: Tensor) -> Operator:
    return replace(
        parts[-1],
        kind=" → ".join(node.kind for node in found.nodes),
        value=found.nodes[-1].name,
        layers=found.layers,
        config_id=found.config_id,
        choice=found.choice,
        output=output,
        prepare=tuple(each for part in parts for each in part.prepare),
        launches=(body,),
        flops=sum(part.flops for part in parts),
        unfused=parts[0].unfused,
    )
