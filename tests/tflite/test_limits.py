"""Small files that ask for much, and want of memory."""

import subprocess
import sys
import tracemalloc

import pytest

import tessera
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write

LONG = 2**30


def bytes_(*shape, **rest):
    return Tensor(shape, "int8", 1.0, **rest)


def pool(*sides):
    options = {"StrideW": 1, "StrideH": 1, "FilterWidth": 3, "FilterHeight": 3}
    x, y = bytes_(1, *sides, 1), bytes_(1, *sides, 1)
    return Operator("AVERAGE_POOL_2D", [x], [y], "Pool2D", options)


def resize(kind, *size):
    return Operator(kind, [bytes_(1, 2, 2, 1), constant(size)], [bytes_(1, *size, 1)])


GREEDY = {
    "a long row": resize("RESIZE_NEAREST_NEIGHBOR", 1, LONG),
    "a vast picture": resize("RESIZE_BILINEAR", LONG, LONG),
    "a long pool": pool(1, LONG),
    "a vast pool": pool(2**15, 2**15),
    "a long slice": Operator(
        "SLICE", [bytes_(LONG + 1), Tensor((1,), "int32"), constant([LONG])], [bytes_(LONG)]
    ),
    "vast state": Operator("RELU", [bytes_(LONG, variable=True)], [bytes_(LONG)]),
    "a count past int64": Operator(
        "RANGE", [constant(end, "int64") for end in (-(2**63), 2**63 - 1, 1)], [Tensor((), "int64")]
    ),
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_limit_is_checked_before_anything_is_allocated(name):
    data = write(chain(GREEDY[name]))
    tessera.load(write(chain(pool(2, 2))))  # imports what loading needs
    tracemalloc.start()
    try:
        with pytest.raises(tessera.Refusal, match="limit_exceeded"):
            tessera.load(data)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


SHORT_OF_MEMORY = """
import os, resource, sys, tessera, tessera.importers.tflite, tflite
large = bytearray(64 << 20)
size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (size + (32 << 20),) * 2)
for source in (sys.stdin.buffer.read(), large):
    try:
        tessera.load(source)
    except tessera.Refusal as refusal:
        print(refusal.code)
"""


def test_want_of_memory_is_out_of_memory_in_the_importer_and_before_it():
    data = write(chain(Operator("RELU", [bytes_(2**26, variable=True)], [bytes_(2**26)])))
    command = [sys.executable, "-c", SHORT_OF_MEMORY]
    done = subprocess.run(command, input=data, capture_output=True, check=True)
    assert done.stdout.split() == [b"out_of_memory"] * 2
