"""Products with a stored matrix, and of two tensors."""

from collections.abc import Sequence

from pipeline.layers.convolution import with_bias
from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, TensorSpec, resolve_axis, show
from pipeline.layers.parameters import BIAS, COUNT, REQUIRED, Parameter, Whole


class Dense(Kind):
    name = "dense"
    summary = "A fully connected layer along one axis."
    parameters = (
        Parameter("out", COUNT, REQUIRED, "Output features."),
        BIAS,
        Parameter("axis", Whole(), None, "The axis that holds the features. Only a 2-D input may leave it out."),
    )
    tensors_help = "`weight` [out, in], `bias` [out]"

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        return {**params, "axis": resolve_axis(params["axis"], inputs[0])}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return tuple(params["out"] if axis == params["axis"] else size for axis, size in enumerate(inputs[0]))

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        features = inputs[0][params["axis"]]
        return with_bias(params, TensorSpec((params["out"], features), "matrix", features))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        y = np.moveaxis(inputs[0], params["axis"], -1) @ tensors["weight"].T + tensors.get("bias", 0)
        return np.moveaxis(y, -1, params["axis"])


class Matmul(Kind):
    name = "matmul"
    summary = "[…, M, K] times […, K, N]. The inputs have equal rank; leading axes of size 1 broadcast."
    arity = (2, 2)

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        left, right = inputs
        if not (
            len(left) == len(right) >= 2
            and left[-1] == right[-2]
            and all(a == b or 1 in (a, b) for a, b in zip(left[:-2], right[:-2], strict=True))
        ):
            raise Misfit(f"needs […, M, K] and […, K, N], but {{0}} is {show(left)} and {{1}} is {show(right)}", "from")
        return (*map(max, left[:-2], right[:-2]), left[-2], right[-1])

    def keeps_rows(self, params: Params, inputs: Sequence[Shape]) -> bool:
        return len(inputs[0]) > 2

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return inputs[0] @ inputs[1]


KINDS = (Dense(), Matmul())
