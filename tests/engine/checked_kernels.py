"""Run every portable kernel on ragged shapes. `test_oclgrind.py` starts this under Oclgrind, which watches each access.

python -m tests.engine.checked_kernels STYLE LAYOUT DTYPE planned|apart
"""

import sys
from dataclasses import replace

from pipeline.graph.reference import relative_error
from pipeline.operators.target import Target
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.devices import select_device
from tests.engine.harness import Network, side_by_side, with_chains

MAX_GROUP, LOCAL_BYTES = 64, 16 * 1024
NORM = {"batch_norm": {"eps": 1e-3}}
IMAGE = (2, 5, 5, 7)
ROWS = [
    ([IMAGE], [NORM, "gelu"]),
    ([(1, 4, 2, 9)], [{"depth_to_space": {"block": 2}}]),
    ([(1, 1, 2, 18)], [{"space_to_depth": {"block": 2}}]),
    ([IMAGE, (1, 5, 1, 7)], ["add", {"permute": {"axes": [0, 3, 1, 2]}}, "flatten"]),
    ([IMAGE, (2, 3, 5, 7)], ["concat", {"slice": {"axis": 3, "step": -2}}, "tanh"]),
    ([(1, 3, 7, 9)], [{"conv": {"out": 7, "kernel": 3, "stride": 2, "pad": [1, 0, 2, 1]}}, NORM, "relu"]),
    ([(1, 9, 4, 5)], [{"conv": {"out": 18, "kernel": [2, 3], "pad": 1, "method": "direct"}}]),
    ([(1, 6, 4, 5)], [{"conv": {"out": 6, "kernel": 2, "groups": 2, "dilation": 2, "pad": 1, "method": "im2col"}}]),
    ([(1, 5, 5, 7)], [{"conv": {"out": 6, "kernel": 3, "pad": 1, "method": "winograd"}}]),
    ([(1, 35, 3, 5)], ["relu", {"conv": {"out": 61, "kernel": [1, 2], "pad": [0, 1, 1, 1]}}]),
    ([(1, 5, 3, 2)], [{"conv_transpose": {"out": 3, "kernel": [1, 3], "stride": 2}}]),
    ([(1, 16, 3, 5)], [{"depthwise_conv": {"kernel": 3, "pad": 1}}, {"conv": {"out": 5, "kernel": 1}}]),
    ([(1, 32, 2, 3)], [NORM, {"conv": {"out": 32, "kernel": 1}}, "relu"]),
    ([IMAGE], [{"depthwise_conv": {"kernel": 3, "stride": 2, "pad": "same"}}, NORM]),
    ([(3, 37)], [{"dense": {"out": 11}}, "softmax"]),
    ([(2, 3, 10), (1, 10, 5)], ["matmul"]),
    ([IMAGE], [{"max_pool": {"kernel": 3, "stride": 2, "pad": 1, "ceil": True}}]),
    ([(1, 3, 21)], [{"avg_pool": {"kernel": 18, "stride": 2, "pad": 1, "count_pad": False}}]),
    ([IMAGE], [{"local_response_norm": {"size": 3}}]),
    ([(3, 131)], [{"layer_norm": {"eps": 1e-5}}]),
    ([(67, 6)], [{"log_softmax": {"axis": 0}}]),
    ([(1, 4200)], ["abs", {"mean": {"axis": 1}}]),
    ([(2, 6, 3, 3)], [{"group_norm": {"groups": 2, "eps": 1e-5}}, "global_max_pool"]),
    ([(2, 3)], [{"argmax": {"axis": 1}}]),
    ([IMAGE], [{"pad": {"pad": [1, 0, 0, 2]}}, {"resize": {"size": [4, 11], "mode": "linear"}}]),
]


def lower(style, layout, dtype):
    """The largest allocation is the largest tensor, so that the weights and the arena span several buffers."""
    network = Network(side_by_side(ROWS, layout=layout, dtype=dtype))
    target = Target(style, 2, MAX_GROUP, LOCAL_BYTES, vector_width=8)
    program = network.lower(target, with_chains)
    largest = max(storage.size for operator in program.operators for storage in operator.storages())
    return network, network.lower(replace(target, max_allocation=largest), with_chains)


def keep_tensors_apart():
    """Give each a buffer of exactly its size, so that Oclgrind sees an access one byte outside it.

    It also loses track of unset values in a buffer that is uploaded in pieces, or that follows a released one.
    """
    allocate = Buffers.allocate

    def apart(self, sizes, places):
        own = {storage: replace(places[storage], buffer=number, offset=0) for number, storage in enumerate(places)}
        return allocate(self, [storage.size for storage in places], own)

    Buffers.allocate, Buffers.release = apart, lambda self, first: None


def main():
    style, layout, dtype, memory = sys.argv[1:]
    network, program = lower(style, layout, dtype)
    assert len(program.memory.arena_buffers) > 1 or memory == "apart"
    if memory == "apart":
        keep_tensors_apart()
    results = network.run_once(program)
    for port in network.comparable:
        error = relative_error(results[port.name], network.expected[port.name])
        assert error <= network.tolerances[port.value], f"{port.name}: error {error:.3g}"
    print(f"{len(network.comparable)} outputs matched on {select_device().name}")


if __name__ == "__main__":
    main()
