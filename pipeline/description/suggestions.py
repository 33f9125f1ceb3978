"""What a wrong word probably meant: a slip of the keys, or another framework's spelling."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice

from pipeline.description.diagnostics import quote

_MOST_CANDIDATES = 500

# Ours → PyTorch's, Keras's and ONNX's, as `_squeeze` leaves them.
_FOREIGN = {
    "conv": "convolution",
    "conv_transpose": "deconv deconvolution transposedconv",
    "dense": "linear fc gemm fullyconnected innerproduct",
    "batch_norm": "batchnormalization bn",
    "layer_norm": "layernormalization",
    "max_pool": "maxpooling",
    "avg_pool": "averagepool averagepooling",
    "global_avg_pool": "adaptiveavgpool globalaveragepool globalaveragepooling",
    "global_max_pool": "adaptivemaxpool globalmaxpooling",
    "concat": "cat concatenate",
    "pad": "padding pads zeropad zeropadding",
    "resize": "upsample upsampling interpolate",
    "permute": "transpose",
    "reshape": "view",
    "identity": "dropout",
    "silu": "swish",
    "clip": "clamp hardtanh",
    "mul": "multiply",
    "depth_to_space": "pixelshuffle",
    "out": "outchannels outfeatures filters units channels numoutput",
    "kernel": "kernelsize kernelshape poolsize ksize size",
    "dilation": "dilationrate",
    "bias": "usebias",
    "eps": "epsilon",
    "gamma": "affine elementwiseaffine scale",
    "beta": "center",
    "axis": "dim dims axes",
    "keep": "keepdim keepdims",
    "ceil": "ceilmode",
    "count_pad": "countincludepad",
    "output_pad": "outputpadding",
    "multiplier": "depthmultiplier",
    "slope": "negativeslope alpha",
    "scale": "scalefactor",
    "groups": "numgroups",
    "begin": "start",
    "from": "input inputs bottom",
    "params": "parameters",
    "format": "version",
    "linear": "bilinear",
    "nhwc": "channelslast",
    "nchw": "channelsfirst",
    "f32": "float32 fp32 float",
    "f16": "float16 fp16 half",
    "bf16": "bfloat16",
    "true": "yes on y 1",
    "false": "no off n 0",
}


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """The end of a message; empty if nothing is near."""
    match = nearest(word, candidates)
    return "" if match is None else f"; did you mean {quote(match)}?"


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    return _nearest(word[:200], tuple(islice(candidates, _MOST_CANDIDATES)))


@lru_cache(maxsize=1024)
def _nearest(word: str, candidates: tuple[str, ...]) -> str | None:
    squeezed = _squeeze(word)
    for candidate in candidates:
        if _squeeze(candidate) == squeezed:
            return candidate
    for candidate in candidates:
        if squeezed in _FOREIGN.get(candidate, "").split():
            return candidate
    return next(iter(get_close_matches(word, candidates, 1, 0.65)), None)


def _squeeze(word: str) -> str:
    return re.sub(r"^(torch\.)?nn\.|[-_ ]|[123]d", "", word.lower())
