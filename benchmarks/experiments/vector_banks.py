"""Probes of the banks of UB: one call of each vector function.

Source: hicann/asc-devkit ca3f6d3, 04_memory_access/bank_conflict_3510. Cases 9 and 10 differ only
in the indices that they load. The model moves no data, so it gives both the same time.
The A2's are from bank_conflict_ub, next to it.
"""

from functools import partial

from xasc.targets.chips import ASCEND_910B

from . import Case
from .vector_writer import REGISTER_BYTES, VectorKernel
from .writer import BLOCK_BYTES, Kernel

ADD_REGISTERS, COPY_TO, TABLE_AT = 64, 0x4100, 0x400
ADD_ADDRESSES = {
    1: (0x5000, 0xA100),
    2: (0x5100, 0xA000),
    3: (0x5100, 0x0000),
    4: (0x5100, 0xA100),
    5: (0x5100, 0x5100),
    **dict.fromkeys((6, 7, 8), (0x5000, 0xA000)),
}
"""Of the second operand and the result. The first operand is at 0."""


A2_ADDS = {
    1: (0x10100, 0x20000),
    2: (0x4000, 0x10000),
    3: (0x10000, 0x14100),
    4: (0x10100, 0x4000),
    5: (0x10100, 0x4020),
    6: (0x10100, 0x10100),
    7: (0x10100, 0x10100, (0, 1)),
    8: (0x10100, 0x10100, (0, 8)),
}
"""The same, and the first operand's strides."""


def add_repeats(second, result, strides=(1, 8)):
    k = Kernel("add", ASCEND_910B)
    ub = k.alloc("ub", "ub", "f32", 0x24000, at=0)
    text = f"ascm.add {', '.join(['{} + {} [{}, {}]'] * 3)} repeats {{}} mask {{}} : f32"
    with k.region("asc.vf"):
        k.op(text, ub, result, 1, 8, ub, 0, *strides, ub, second, 1, 8, ADD_REGISTERS, 64)
    return str(k)


def add(second, result, ways, increments):
    k, trips = VectorKernel("add"), ADD_REGISTERS // ways

    def trip(i):
        places = [(i + way * trips) * REGISTER_BYTES for way in range(ways)]
        pairs = [[k.load(at), k.load(at + second)] for at in places]
        if increments:
            (pairs[0][0],) = k.repeat(
                increments, lambda _, x: [k.compute("adds", x, k.number(1), every)], pairs[0][0]
            )
        for total, at in zip([k.compute("add", *p, every) for p in pairs], places, strict=True):
            k.store(total, at + result, every)

    with k.function():
        every = k.mask()
        k.repeat(trips, trip)
    return str(k)


def gather_and_scatter():
    k = VectorKernel("gather_and_scatter")

    def trip(i):
        index = k.value("ascv.bitcast {} : !ascv.reg<ui32>", k.load(i * REGISTER_BYTES))
        found = k.value(
            "ascv.gather %ub + {} index {}, {} : !ascv.reg<f32>", TABLE_AT, index, every
        )
        more = k.compute("adds", found, k.number(1), every)
        k.op("ascv.scatter {}, %ub + {} index {}, {}", more, TABLE_AT, index, every)

    with k.function():
        every = k.mask()
        k.repeat(TABLE_AT // REGISTER_BYTES, trip)
    return str(k)


def copy_blocks(load_step_bytes, load_stride, store_step_bytes, store_stride):
    k = VectorKernel("copy_blocks")

    def trip(i):
        load = "ascv.load_blocks %ub + {} stride {}, {} : !ascv.reg<f32>"
        loaded = k.value(load, i * load_step_bytes, load_stride, every)
        same, to = k.compute("adds", loaded, k.number(0), every), i * store_step_bytes + COPY_TO
        k.op("ascv.store_blocks {}, %ub + {} stride {}, {}", same, to, store_stride, every)

    with k.function():
        every = k.mask()
        k.repeat(8, trip)
    return str(k)


def cases() -> list[Case]:
    sources = {
        **{
            number: partial(add, *at, 1 if number in (6, 8) else 2, 1000 * (number == 8))
            for number, at in ADD_ADDRESSES.items()
        },
        9: gather_and_scatter,
        10: gather_and_scatter,
        11: partial(copy_blocks, REGISTER_BYTES, 1, REGISTER_BYTES, 1),
        12: partial(copy_blocks, BLOCK_BYTES, 8, BLOCK_BYTES, 8),
        13: partial(copy_blocks, REGISTER_BYTES, 0, REGISTER_BYTES, 1),
        14: partial(copy_blocks, 0, 1, REGISTER_BYTES, 1),
    }
    return [
        *(Case(f"bank_950.case{number}", source) for number, source in sources.items()),
        *(Case(f"bank_a2.case{n}", partial(add_repeats, *at)) for n, at in A2_ADDS.items()),
    ]
