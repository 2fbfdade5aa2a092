"""A grid must act just as the table of its units does."""

import numpy as np
import pytest

from xasc.interpreter.grids import Grid
from xasc.interpreter.memory import Buffer, Memory, StagingMemory, Touch, gather
from xasc.interpreter.races import History, Reach

SIZE_BYTES = 4096


def random_grid(rng, unit_bytes):
    """No two of its units meet. Half are made of whole blocks."""
    scale = 32 // unit_bytes if rng.random() < 0.5 else 1
    steps, covered = [], 1
    for _ in range(rng.integers(1, 4)):
        count, gap = int(rng.integers(1, 4)), int(rng.integers(2))
        if not steps and scale > 1:
            steps.append((count * scale, 1))
        else:
            steps.append((count, covered + gap * scale))
        covered = steps[-1][0] * steps[-1][1]
    order = rng.permutation(len(steps)) if rng.random() < 0.5 else reversed(range(len(steps)))
    return Grid(int(rng.integers(8)) * scale, [steps[each] for each in order])


@pytest.mark.parametrize("unit_bytes", [1, 2, 4, 32])
def test_reads_and_writes(unit_bytes):
    rng, by_grid, by_table = np.random.default_rng(0), Memory(SIZE_BYTES), Memory(SIZE_BYTES)
    for number in range(1, 100):
        written, read = random_grid(rng, unit_bytes), random_grid(rng, unit_bytes)
        data = rng.integers(256, size=(written.size, unit_bytes), dtype=np.uint8)
        poison = (data < 9) * number if number % 9 == 0 else 0
        by_grid.write(written, unit_bytes, data, poison, number)
        by_table.write(written.table(), unit_bytes, data, poison, number)
        assert (read.min(), read.max()) == (read.table().min(), read.table().max())
        assert np.array_equal(
            by_grid.poison_of(read, unit_bytes), by_table.poison_of(read.table(), unit_bytes)
        )
        for name in ("data", "poison", "writer"):
            ours, theirs = getattr(by_grid, name), getattr(by_table, name)
            assert np.array_equal(ours, theirs)
            assert np.array_equal(
                gather(ours, read, unit_bytes), gather(theirs, read.table(), unit_bytes)
            )


def test_skipping_clean_pages_loses_no_poison():
    rng, memories, seen = (
        np.random.default_rng(2),
        (StagingMemory(SIZE_BYTES), Memory(SIZE_BYTES)),
        [],
    )
    for _ in range(600):
        first, count, stride = (int(rng.integers(1, most)) for most in (40, 40, 3))
        grid, action = Grid(first, [(count, stride)]), rng.integers(12)
        units, data = grid if rng.random() < 0.8 else grid.table(), np.zeros((count, 32), np.uint8)
        for memory in memories:
            if action == 0:
                memory.clear(slice(first * 32, (first + count) * 32))
            elif action == 1:
                memory.stain(grid.table()[:1], 32, 7)
            else:
                memory.write(units, 32, data, 5 if action == 2 else 0, 1)
        read = Grid(int(rng.integers(100)), [(int(rng.integers(1, 20)), 1)])
        quick, plain = (memory.poison_of(read, 32) for memory in memories)
        assert np.array_equal(quick, plain)
        assert np.array_equal(*(memory.poison for memory in memories))
        seen.append(plain is None)
    assert 0.1 < np.mean(seen) < 0.9


def test_races_name_the_same_work_and_byte():
    rng, memory, clashes = np.random.default_rng(1), Memory(SIZE_BYTES), []
    buffer = Buffer("x", memory, 0, SIZE_BYTES, np.dtype(np.uint8), (SIZE_BYTES,), [])
    for _ in range(60):
        histories = History(memory), History(memory)
        for number in range(1, 6):
            unit_bytes, after = int(rng.choice([1, 2, 4, 32])), int(rng.integers(number))
            grid, found = random_grid(rng, unit_bytes), []
            for history, units in zip(histories, (grid, grid.table()), strict=True):
                reach = Reach(number, 0, SIZE_BYTES, [Touch(buffer, True, units, unit_bytes, None)])
                found.append(history.clash(reach, after))
                history.add(reach)
            assert found[0] == found[1]
            clashes.append(found[0] is not None)
    assert 0.1 < np.mean(clashes) < 0.9


@pytest.mark.parametrize(
    ("rows", "is_grid"), [([0, 12, 24], True), ([0, 12, 40], False), ([0, 4, 8], False)]
)
def test_a_whole_buffer_is_a_grid_only_if_even_and_apart(rows, is_grid):
    offsets = [np.array(rows), np.array([0, 4, 8])]
    buffer = Buffer("x", Memory(128), 32, 64, np.dtype(np.float32), (3, 2), offsets)
    assert isinstance(buffer.whole, Grid) == is_grid
    assert np.array_equal(buffer.whole.table() if is_grid else buffer.whole, buffer.all_elements)
