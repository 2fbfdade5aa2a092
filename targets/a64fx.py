"""Fujitsu's A64FX.

The sources are its Microarchitecture Manual 1.8.1 (MA), its datasheet (DS) and its specification of
the HPC extension (HX).
"""

from dataclasses import dataclass

from .chips import KIB

VECTOR_BYTES = 64
"""The code is for this length only, so the dialect uses it directly (DS)."""
DECODED_PER_CYCLE = 4
"""Micro-operations (MA 6.2). LLVM's model has 6."""


@dataclass(frozen=True)
class Cache:
    size_bytes: int
    ways: int
    line_bytes: int
    bytes_per_cycle: int
    """Read by one core."""
    cores: int = 1
    """That share it."""


@dataclass(frozen=True)
class Processor:
    name: str
    vector_registers: int
    predicate_registers: int
    vector_pipes: int
    """In eco mode only the first runs."""
    multiply_add_cycles: int
    """Its latency, which is also that of a dot product."""
    load_pipes: int
    dispatch_width: int
    """Instructions decoded in a cycle."""
    l1: Cache
    l2: Cache
    usable_l2_bytes: int
    memory_read_bytes_per_second: float
    memory_write_bytes_per_second: float
    """Both for the cores that share an L2."""
    clock_hertz: float
    cores: int

    @property
    def least_accumulators(self) -> int:
        """So many independent sums keep every pipe busy."""
        return self.vector_pipes * self.multiply_add_cycles


A64FX = Processor(
    name="a64fx",
    vector_registers=32,  # DS
    predicate_registers=16,
    vector_pipes=2,  # MA 4
    multiply_add_cycles=9,  # MA 16.3
    load_pipes=2,  # MA 7.1
    dispatch_width=4,  # MA 4
    l1=Cache(64 * KIB, ways=4, line_bytes=256, bytes_per_cycle=2 * VECTOR_BYTES),  # MA 9.2
    l2=Cache(8 * KIB * KIB, ways=16, line_bytes=256, bytes_per_cycle=64, cores=12),  # MA 9.1, 9.2
    usable_l2_bytes=7 * KIB * KIB,  # Assumed: the assistant cores take two ways, as users report.
    memory_read_bytes_per_second=256e9,  # MA 10.2
    memory_write_bytes_per_second=128e9,
    clock_hertz=2.0e9,  # DS; it also runs at 1.8 and 2.2 GHz.
    cores=48,
)
