"""A Hypothesis strategy of valid networks, each with the settings to run it under, as plain JSON data."""

import math

from hypothesis import strategies as st

from pipeline.description.model import DTYPES, FUSIONS, LAYOUTS
from pipeline.description.reader import examine
from pipeline.layers import KINDS
from pipeline.layers.elementwise import Binary, Function

MOST_VALUES = 150_000  # in one tensor
MOST_WEIGHTS = 600_000
CHANNELS = (1, 2, 3, 3, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 16, 16, 17, 24, 31, 32, 32, 33, 48, 64, 64)
MANY_CHANNELS = (65, 72, 96, 100, 128, 130, 192, 256, 257, 320)
WHOLE_CHANNELS = (8, 16, 16, 24, 32, 32, 40, 48, 64, 64, 96, 128)
SIZES = (1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 8, 9, 11, 12, 14, 16, 17, 23, 33)
NEEDS_POSITIVE = ("sqrt", "log", "reciprocal")
UNARY = [name for name, kind in KINDS.items() if isinstance(kind, Function) and not isinstance(kind, Binary)]
BINARY = [name for name, kind in KINDS.items() if isinstance(kind, Binary)]


@st.composite
def cases(draw, most_steps=8, usual=None):
    """`seed` gives the weights, the inputs and, if `tuned`, every choice. `target` changes the device's traits.

    A `usual` network is mostly the blocks and widths of real ones: the fastest kernels take only those.
    """
    builder = _Builder(draw, usual)
    for _ in range(builder.pick(range(1, most_steps + 1))):
        builder.step()
    return {
        "model": builder.finish(),
        "seed": draw(st.integers(0, 2**16)),
        "tuned": builder.pick([False, True, True]),
        "separate": builder.chance(0.6),
        "split_arena": builder.chance(0.15),
        "target": builder.some(0.2, units=[1, 3, 16, 132], vector_width=[4, 8]),
    }


def _divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


class _Builder:
    """Each step adds a layer or a common run of layers. One that does not fit its input is left out."""

    def __init__(self, draw, usual):
        self.draw, self.inputs, self.layers, self.shapes = draw, {}, [], {}
        self.options = {"layout": self.pick(["auto", *LAYOUTS]), "dtype": self.pick(["f32", *DTYPES])}
        self.options |= self.some(0.25, fuse=[self.fusions()]) | self.some(0.15, portable=[True])
        self.restlessness = self.pick([0, 0, 0.1, 0.3])  # how often a layer has options of its own
        rank = self.pick([4] * 10 + [3, 3, 2, 2, 5, 1])
        self.usual = self.chance(0.35) if usual is None else usual
        if self.usual:
            rank, self.restlessness = 4, self.pick([0, 0, 0, 0.05])
            self.options = {"dtype": self.pick(["f16", "f16", "bf16", "f32", "f32"])}
        shape = [self.pick([1, 1, 2, 3, 5]), self.channels(), *(self.pick(SIZES) for _ in range(3))][:rank]
        if self.usual and self.chance(0.3):
            shape[1:] = self.pick([3, 3, 1, 4]), *(self.pick(range(5, 60)) for _ in range(2))
        while math.prod(shape) > MOST_VALUES // 3:
            shape[-self.pick([1, 2, 3][: rank - 2])] //= 2
            shape = [max(size, 1) for size in shape]
        self.last = self.new_input(shape)

    def pick(self, options):
        return self.draw(st.sampled_from(list(options)))

    def chance(self, probability):
        return self.pick(range(20)) >= 20 * (1 - probability)

    def some(self, probability, **options):
        return {name: self.pick(values) for name, values in options.items() if self.chance(probability)}

    def channels(self):
        if self.usual and self.chance(0.9):
            return self.pick(WHOLE_CHANNELS)
        return self.pick(MANY_CHANNELS if self.chance(0.15) else CHANNELS)

    def fusions(self):
        return self.pick([False, {self.pick(FUSIONS): False}, {name: self.chance(0.5) for name in FUSIONS}])

    @property
    def shape(self):
        return self.shapes[self.last]

    def axis(self):
        return self.pick(range(-len(self.shape), len(self.shape)))

    def axes(self):
        return sorted({self.axis() % len(self.shape) for _ in range(self.pick([1, 1, 2, 3]))})

    def per_side(self, options):
        """One value for all sides, or one for each."""
        values = [self.pick(options) for _ in self.shape[2:4]]
        return values if values and self.chance(0.35) else self.pick(options)

    def new_input(self, shape):
        name, nhwc = f"in{len(self.inputs)}", len(shape) == 4 and self.chance(0.3)
        self.inputs[name] = {"shape": [shape[0], *shape[2:], shape[1]], "layout": "nhwc"} if nhwc else {"shape": shape}
        self.shapes[name] = tuple(shape)
        return name

    def source(self):
        return {"format": 1, "inputs": self.inputs, "layers": self.layers, "options": self.options}

    def add(self, kind, inputs=None, **params):
        params = {"name": f"n{len(self.layers)}", **params}
        params |= {} if kind == "constant" else {"from": inputs or [self.last]}
        params |= self.some(self.restlessness, layout=LAYOUTS, dtype=DTYPES)
        params |= {"fuse": self.fusions()} if self.chance(self.restlessness / 2) else {}
        self.layers.append({kind: params})
        model, _ = examine(self.source() | {"outputs": {"out": params["name"] + ".0" * (kind == "split")}})
        if (
            model is None
            or math.prod(model.layers[-1].shape) > MOST_VALUES
            or any(math.prod(tensor.shape) > MOST_WEIGHTS for tensor in model.tensors.values())
        ):
            self.layers.pop()
            return None
        self.shapes |= {layer.path: layer.shape for layer in model.layers}
        self.last = model.layers[-1].path
        return self.last

    def partner(self, fits, shape):
        """A second operand: an earlier value whose shape fits, or a new input or constant of the given shape."""
        first, earlier = self.last, [name for name, each in self.shapes.items() if fits(each)]
        if earlier and self.chance(0.25 if earlier == [first] else 0.75):
            return self.pick(earlier)
        made = self.chance(0.3) and self.add("constant", shape=list(shape), **self.some(0.3, value=[0.5, -2, 3]))
        self.last = first
        return made or self.new_input(list(shape))

    def finish(self):
        if not self.layers:
            self.add("relu")
        read = {name for layer in self.layers for params in layer.values() for name in params.get("from", ())}
        names = [name for name in self.shapes if (name not in read and name not in self.inputs) or self.chance(0.1)]
        names += [self.pick(names)] if self.chance(0.1) else []
        outputs = {
            f"out{number}": {"from": name} | (self.some(0.3, layout=["nhwc"]) if len(self.shapes[name]) == 4 else {})
            for number, name in enumerate(names)
        }
        return self.source() | {"outputs": outputs}

    def step(self):
        if self.usual and len(self.shape) == 4 and self.chance(0.75):
            blocks = [self.residual, self.residual, self.inverted_residual, self.inverted_residual, self.mlp]
            self.pick([self.stem] if self.shape[1] <= 4 else blocks)()
            return
        if self.chance(0.25):
            self.last = self.pick(self.shapes)
        if self.chance(0.3):  # whatever comes next reads through unusual strides
            self.pick([self.shuffle, self.cut, self.join, self.broadcast])()
        steps = [self.unary, self.binary, self.binary, self.channelwise, self.dense, self.matmul, self.normalize]
        steps += [self.normalize, self.reduce, self.reduce, self.shuffle, self.cut, self.join, self.pad, self.share]
        if len(self.shape) in (3, 4):
            steps += [self.conv] * 5 + [self.depthwise, self.transposed, self.pool, self.pool, self.resize]
            steps += [self.bottleneck, self.bottleneck]
        self.pick(steps)()
        self.tail()

    def tail(self):
        """What usually gets fused into the layer before."""
        for _ in range(self.pick([0, 0, 0, 1, 1, 2, 3])):
            self.pick([self.batch_norm, self.batch_norm, self.unary, self.unary, self.binary, self.channelwise])()

    def positive(self):
        self.add(self.pick(["abs", "sigmoid", "square", "softplus"]))
        return self.add("affine", shift=0.5)

    def unary(self):
        kind = self.pick(["relu", "relu6", "clip"] if self.chance(0.25) else UNARY)
        if kind in NEEDS_POSITIVE:
            self.positive()
        params = {each.name: self.pick([-1.5, -0.25, 0.1, 1, 2]) for each in KINDS[kind].parameters}
        if kind == "clip":
            params = self.pick([{"min": -0.5}, {"max": 0.75}, {"min": -1, "max": 1.5}])
        self.add(kind, **params, **self.some(0.05, **{"if": [False]}))

    def binary(self):
        kind = self.pick(["add"] * 4 + ["mul", *BINARY])
        if kind in ("div", "pow"):
            self.positive()
        own = self.shape

        def fits(shape):
            return len(shape) == len(own) and all(a == b or 1 in (a, b) for a, b in zip(shape, own, strict=True))

        wanted = [self.pick([1, size]) for size in own] if self.chance(0.4) else own
        inputs = [self.last, self.partner(fits, wanted)]
        swap = kind == "div" or (kind != "pow" and self.chance(0.5))
        self.add(kind, inputs[::-1] if swap else inputs)

    def batch_norm(self):
        self.add("batch_norm", eps=self.pick([1e-5, 1e-3, 0.1]), **self.some(0.2, gamma=[False], beta=[False]))

    def channelwise(self):
        kind, flag = self.pick([("scale", "bias"), ("prelu", "shared")])
        self.add(kind, **{flag: self.chance(0.5)})

    def window(self, kernels=(1, 1, 2, 3, 3, 3, 4, 5, 7)):
        sides = [self.pick([0, 1, 2, 3]) for _ in range(2 * len(self.shape[2:]))]
        pad = self.pick([0, 1, 1, sides, sides, "same", "same", "same_lower", "valid"])
        kernel = [1, 18][4 - len(self.shape) :] if self.chance(0.05) else self.per_side(kernels)
        stride, dilation = self.per_side([1, 1, 1, 2, 2, 3]), self.per_side([1, 1, 1, 1, 1, 2, 3])
        return {"kernel": kernel, "stride": stride, "dilation": dilation, "pad": pad}

    def grouping(self):
        groups = self.pick(_divisors(self.shape[1])) if self.chance(0.25) else 1
        return {"groups": groups, "out": groups * max(1, self.channels() // groups), "bias": self.chance(0.6)}

    def conv(self):
        if self.chance(0.15):
            self.pad()
        method = self.pick(["auto", "auto", "auto", "direct", "im2col", "winograd"])
        params = self.window() | self.grouping()
        if method == "winograd" or self.chance(0.15):
            params |= {"kernel": 3, "stride": 1, "dilation": 1, "groups": 1}
        elif self.chance(0.2):
            params |= {"kernel": 1, "pad": 0}
        self.add("conv", **params, method=method)

    def depthwise(self):
        self.add("depthwise_conv", **self.window(), multiplier=self.pick([1, 1, 1, 2, 3]), bias=self.chance(0.5))

    def transposed(self):
        self.add("conv_transpose", **self.window(), **self.grouping(), output_pad=self.per_side([0, 0, 1]))

    def pool(self):
        params = self.window(kernels=(1, 2, 2, 3, 3, 3, 5)) | {"ceil": self.chance(0.4)}
        kind, extra = self.pick([("max_pool", {}), ("avg_pool", {}), ("avg_pool", {"count_pad": False})])
        self.add(kind, **params, **extra)

    def bottleneck(self):
        """The runs of layers that can become a chain."""
        start, channels = self.last, self.shape[1]
        wide = self.pick([3 * channels, 4 * channels, self.channels()])
        stages = {
            "widen": lambda: self.add("conv", out=wide, kernel=1),
            "stem": lambda: self.add("conv", out=wide, **self.window() | {"stride": 2}),
            "depthwise": lambda: self.add("depthwise_conv", **self.window(kernels=(3, 3, 5, 2))),
            "pool": lambda: self.add("max_pool", kernel=3, stride=2, pad=1, ceil=self.chance(0.3)),
            "narrow": lambda: self.add("conv", out=channels, kernel=1, **self.some(0.15, stride=[2], pad=[1])),
            "dense": lambda: self.add("dense", out=channels, axis=1),
        }
        patterns = ["widen depthwise narrow", "depthwise narrow", "widen narrow", "widen dense", "stem pool"]
        for stage in self.pick([*patterns, "stem depthwise narrow", "widen depthwise"]).split():
            stages[stage]()
            self.pick([lambda: None, self.batch_norm, self.unary, self.tail])()
        self.add("add", [self.last, start])

    def activation(self):
        common = self.pick(["relu", "relu6", "silu", "gelu"])
        self.pick([lambda: None, self.tail, *[lambda: self.add(common)] * 4])()

    def centred(self, kind, kernel, **params):
        self.add(kind, kernel=kernel, pad=kernel // 2 if self.chance(0.8) else self.window()["pad"], **params)
        self.pick([lambda: None, self.batch_norm])()

    def stem(self):
        self.centred("conv", self.pick([3, 3, 4, 5, 7, 7]), out=self.channels(), stride=self.pick([2, 2, 2, 4]))
        self.activation()
        pool = {"kernel": 3, "stride": 2, "pad": 1, "ceil": self.chance(0.3)}
        ends = [lambda: self.add("max_pool", **pool), lambda: self.add("layer_norm", axis=1, eps=1e-3), self.depthwise]
        self.pick([ends[0], *ends])()

    def residual(self):
        """One or two blocks, with a convolution on the first one's shortcut or none."""
        width, kernels = self.channels(), self.pick([(3, 3), (1, 3, 1), (1, 3, 1), (1, 5)])
        out = self.pick([4 * width if kernels[-1] == 1 else width, self.shape[1]])
        for stride in (self.pick([1, 1, 2]), 1)[: self.pick([1, 2])]:
            start = self.last
            for number, kernel in enumerate(kernels, 1):
                last = number == len(kernels)
                self.centred("conv", kernel, out=out if last else width, stride=stride if number == 1 else 1)
                if not last:
                    self.activation()
            main, self.last = self.last, start
            if self.shape != self.shapes[main]:
                self.centred("conv", 1, out=out, stride=stride)
            self.add("add", [main, self.last])
            self.activation()

    def inverted_residual(self):
        start, channels = self.last, self.shape[1]
        if self.chance(0.7):
            self.centred("conv", 1, out=self.pick([2, 3, 6]) * channels)
            self.activation()
        self.centred("depthwise_conv", self.pick([3, 3, 5, 7]), stride=self.per_side([1, 1, 2]))
        self.activation()
        if self.chance(0.5):
            wide = self.last
            self.add("global_avg_pool")
            for out, after in ((self.pick([4, 6, 8, 24]), "silu"), (self.shapes[wide][1], "sigmoid")):
                self.add("conv", out=out, kernel=1)
                self.add(after)
            self.add("mul", [wide, self.last])
        self.centred("conv", 1, out=channels)
        self.add("add", [self.last, start])

    def mlp(self):
        start, axis = self.last, self.pick([1, 1, 1, 3])
        if self.chance(0.6):
            self.add("layer_norm", axis=axis, eps=1e-3)
        self.add("dense", out=self.pick([2, 4]) * self.shape[axis], axis=axis)
        self.activation()
        self.add("dense", out=self.pick([self.shapes[start][axis], self.channels()]), axis=axis)
        self.add("add", [self.last, start])

    def dense(self):
        self.add("dense", out=self.channels(), axis=self.pick([1, -1, self.axis()]), bias=self.chance(0.6))

    def matmul(self):
        if len(own := self.shape) < 2:
            return
        batch, size = [self.pick([1, size, size]) for size in own[:-2]], self.channels()
        if self.chance(0.3):  # as in attention
            left = self.last
            right = self.add("permute", axes=[*range(len(batch)), -1, -2])
        elif self.chance(0.7):
            left, right = self.last, self.partner(lambda shape: shape[-2:-1] == own[-1:], [*batch, own[-1], size])
        else:
            right, left = self.last, self.partner(lambda shape: shape[-1:] == own[-2:-1], [*batch, size, own[-2]])
        if self.add("matmul", [left, right]):
            self.add("affine", scale=self.shapes[left][-1] ** -0.5)

    def share(self):
        """A layer again, with the same stored tensors, on a value with as many channels as its input."""
        weighted = ("conv", "depthwise_conv", "conv_transpose", "dense", "batch_norm", "scale", "layer_norm")
        if earlier := [each for layer in self.layers for each in layer.items() if each[0] in weighted]:
            kind, params = self.pick(earlier)
            channels = self.shapes[params["from"][0]][1:2]
            source = self.pick(name for name, shape in self.shapes.items() if shape[1:2] == channels)
            own = {name: value for name, value in params.items() if name not in ("name", "from")}
            self.add(kind, [source], **{"weights": params["name"]} | own)

    def normalize(self):
        affine, axis = {"eps": 1e-3} | self.some(0.2, gamma=[False], beta=[False]), self.axes()
        kinds = {
            "softmax": {"axis": axis},
            "log_softmax": {"axis": axis},
            "layer_norm": {"axis": axis} | affine,
            "l2_norm": {"axis": axis, "eps": self.pick([1e-6, 1.5])},
            "group_norm": {"groups": self.pick(_divisors([*self.shape, 1][1]))} | affine,
            "instance_norm": affine,
            "local_response_norm": {"size": self.pick([1, 2, 3, 5, 19]), "alpha": 0.5, "k": self.pick([1, 2])},
        }
        kind = self.pick(kinds)
        self.add(kind, **kinds[kind])

    def reduce(self):
        kind = self.pick(["global_avg_pool", "global_max_pool", "mean", "sum", "max", "min", "argmax", "argmin"])
        if kind.startswith("global"):
            self.add(kind)
        elif kind.startswith("arg"):
            self.add(kind, axis=self.axis(), keep=self.chance(0.5), last=self.chance(0.5))
        else:
            self.add(kind, axis=self.axes(), keep=self.chance(0.6))

    def factors(self):
        """Another shape with as many values."""
        rest, shape = math.prod(self.shape), []
        for size in [*self.shape, 1, 1, 1][: self.pick([0, 1, 2, 2, 3, 3, 3, 4])]:
            kept = rest % size == 0 and self.chance(0.5)
            shape.append(size if kept else self.pick(each for each in range(1, 65) if rest % each == 0))
            rest //= shape[-1]
        return [*shape, -1]

    def shuffle(self):
        shape, order = [*self.shape, 1, 1, 1], self.pick(["crd", "dcr"])
        squares = [block for block in (2, 3, 4) if shape[1] % block**2 == 0]
        kinds = {
            "flatten": {},
            "reshape": {"shape": self.factors()},
            "permute": {"axes": self.draw(st.permutations(range(len(self.shape))))},
            "channel_shuffle": {"groups": self.pick(_divisors(shape[1]))},
            "depth_to_space": {"block": self.pick(squares or [1]), "order": order},
            "space_to_depth": {"block": self.pick(_divisors(math.gcd(*shape[2:4]))[1:] or [1]), "order": order},
            "expand": {"shape": [self.pick([1, 3, 8]) if size == 1 else 0 for size in self.shape]},
        }
        kind = self.pick(["reshape", "permute", *kinds])
        self.add(kind, **kinds[kind])

    def broadcast(self):
        shape = list(self.shape)
        if self.chance(0.2):
            self.add("constant", shape=shape, **self.some(0.5, value=[0.75]))
        elif self.add("slice", axis=self.pick([1, self.axis()]), end=1):
            self.add("expand", shape=shape)

    def cut(self):
        axis = self.pick([min(1, len(self.shape) - 1), self.axis()])
        size = self.shape[axis]
        begin, end = self.pick(range((size + 1) // 2)), self.pick(range(size // 2, size)) + 1
        if self.chance(0.4):
            self.add("split", axis=axis, sizes=[each for each in (begin, end - begin, size - end) if each])
        elif self.chance(0.25):
            self.add("slice", axis=axis, begin=end - 1, step=self.pick([-1, -2]))
        else:
            self.add("slice", axis=axis, begin=begin, end=end, step=self.pick([1, 1, 2, 3]))

    def join(self):
        own, count = self.shape, self.pick([0, 1, 1, 1, 2, 3])
        if self.chance(0.2):
            others = [self.partner(lambda shape: shape == own, own) for _ in range(count)]
            self.add("stack", [self.last, *others], axis=self.pick(range(len(own) + 1)))
            return
        axis = self.pick([1, 1, self.axis()]) % len(own)

        def fits(shape):
            return len(shape) == len(own) and (*shape[:axis], own[axis], *shape[axis + 1 :]) == own

        others = [self.partner(fits, [*own[:axis], self.pick(CHANNELS[:16]), *own[axis + 1 :]]) for _ in range(count)]
        self.add("concat", self.draw(st.permutations([self.last, *others])), axis=axis)

    def pad(self):
        sides = [self.pick([0, 0, 1, 2, 3]) for _ in range(2 * len(self.shape))]
        if len(self.shape) in (3, 4) and self.chance(0.6):
            widths = {"pad": sides[4:]}
        else:
            widths = {"widths": [sides[start : start + 2] for start in range(0, len(sides), 2)]}
        self.add("pad", **widths, **self.some(0.3, mode=["reflect", "edge", "wrap"], value=[-1.5, 2]))

    def resize(self):
        size = {"size": self.per_side(SIZES)} if self.chance(0.4) else {"scale": self.per_side([0.5, 0.6, 1.5, 2, 3])}
        words = {each.name: each.type.choices for each in KINDS["resize"].parameters if hasattr(each.type, "choices")}
        self.add("resize", **size, **self.some(0.7, **words))
