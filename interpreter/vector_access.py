"""Executable forms of the loads and stores, with the sanitizer's checks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ..analysis.banks import conflict_cycles
from ..analysis.registers import feeding_loads
from ..dialects import ascv
from ..targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE, REGISTER_BLOCKS, Banks
from .machine import Machine, Touch
from .memory import Buffer, as_bytes, gather, per_element
from .numerics import Array
from .scalar_semantics import required_dtype
from .values import UNWRITTEN, Mask, Register, if_any, joined
from .vector_semantics import spread


@dataclass(slots=True)
class _Window:
    """The units that an access covers, on the last axis."""

    units: Array
    unit_bytes: int
    outside: Array | None
    """Which of them are out of the buffer's bounds, if any."""
    describe: Callable[[int], str]
    """Names a place from the flat index of a register element."""
    enabled: Array | None = None
    """Which of them a block load's mask enables, unless all."""


@cache
def _conflicts(banks: Banks, blocks: tuple[int, ...], is_store: bool) -> int:
    return conflict_cycles(banks, blocks, is_store)


class Access:
    """One load or store. `later_store` says that a store might overtake this load."""

    def __init__(self, op: ascv.AccessOperation, later_store: bool):
        self.op, self.later_store = op, later_store
        self.dtype = required_dtype(op.register.element, op)
        self.width, self.elements, self.mode = self.dtype.itemsize, op.elements, op.mode_name
        self.is_store, self.lanes, self.mask_lane_bytes = (
            op.is_store,
            op.register.lanes,
            op.mask_lane_bytes,
        )
        self.verb = "store" if op.is_store else "load"
        self.by_byte = isinstance(op, ascv.ByteAccessOperation)
        self.strided = isinstance(op, ascv.ByteAccessOperation) and op.STRIDED
        self.unit_bytes = op.alignment_bytes if self.by_byte else self.width
        self.axis = op.axis if isinstance(op, ascv.LogicalAccessOperation) else 0
        parts = len(op.starts) if isinstance(op, ascv.LogicalAccessOperation) else 1
        self.ramp = np.arange(self.elements * self.width // self.unit_bytes // parts)
        self.per_unit = self.unit_bytes // self.width

    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Register | None:
        if not self.is_store:
            locate = self._by_offset if self.by_byte else self._by_index
            return self._load(machine, buffer, locate(machine, buffer, *operands))
        value, *place = operands
        if self.by_byte:
            mask, window = place[-1], self._by_offset(machine, buffer, *place)
        else:
            mask, window = place[0], self._by_index(machine, buffer, *place[1:])
        return self._store(machine, buffer, window, value, mask)

    def _by_offset(self, machine: Machine, buffer: Buffer, offset: Any, *rest: Any) -> _Window:
        if np.count_nonzero(offset & (self.unit_bytes - 1)):
            message = (
                f"this {self.verb} at byte {offset} of %{buffer.name} is not aligned to "
                f"{self.unit_bytes} B"
            )
            machine.fault(self.op, "misaligned", message)
        steps, enabled = self.ramp, None
        if self.strided:
            stride, mask = rest
            if np.count_nonzero(stride & ~MAX_BLOCK_STRIDE):
                machine.fault(self.op, "field-range", f"block stride {stride} does not fit 16 bits")
            steps = steps * stride[..., None]
            if (active := mask.active(self.width)) is not None:
                enabled = active.reshape(*active.shape[:-1], REGISTER_BLOCKS, -1).any(axis=-1)
        start = buffer.start_bytes // self.unit_bytes
        units = (offset // self.unit_bytes + start)[..., None] + steps
        if enabled is not None:
            units, enabled = np.broadcast_arrays(units, enabled)
        stop = start + buffer.size_bytes // self.unit_bytes
        outside = None
        if (units - start).view(np.uint64).max() >= stop - start:  # Negative ones wrap.
            outside = (units < start) | (units >= stop)

        def describe(element: int) -> str:
            return buffer.name_byte(units, self.unit_bytes, element * self.width)

        return _Window(units, self.unit_bytes, outside, describe, enabled)

    def _by_index(self, machine: Machine, buffer: Buffer, *starts: Any) -> _Window:
        rank, grids = len(buffer.shape), list[Array]()
        for axis in range(rank):
            steps = self.ramp if axis == self.axis else self.ramp * 0
            parts = np.broadcast_arrays(*(start[..., None] + steps for start in starts[axis::rank]))
            grids.append(np.concatenate(parts, axis=-1))
        grids = list(np.broadcast_arrays(*grids))
        address, outside = (
            np.full(grids[0].shape, buffer.start_bytes),
            np.zeros(grids[0].shape, bool),
        )
        for offsets, index in zip(buffer.offsets, grids, strict=True):
            outside |= (index < 0) | (index >= len(offsets))
            address += offsets.take(index, mode="clip") if len(offsets) else 0

        def describe(element: int) -> str:
            return f"%{buffer.name}{[int(grid.flat[element % grid.size]) for grid in grids]}"

        return _Window(address // self.width, self.width, if_any(outside), describe)

    def _out_of_bounds(self, buffer: Buffer, window: _Window, element: int) -> str:
        extents = "x".join(str(len(offsets)) for offsets in buffer.offsets)
        size = f"{buffer.size_bytes:,} B" if self.by_byte else f"room for {extents}"
        return f"this {self.verb} reaches {window.describe(element)}, and the buffer has {size}"

    def _per_element(self, per_byte: Array) -> Array:
        return per_element(per_byte.reshape(*per_byte.shape[:-2], -1), self.width)

    def _load(self, machine: Machine, buffer: Buffer, window: _Window) -> Register:
        memory, units, unit_bytes = buffer.memory, window.units, window.unit_bytes
        number, read = machine.number_access(self.op), window.enabled
        if window.outside is not None:
            past_ub = (units < 0) | (units >= len(memory.data) // unit_bytes)
            if (past_ub := past_ub if read is None else past_ub & read).any():
                place = window.describe(int(past_ub.argmax()) * self.per_unit)
                machine.fault(self.op, "out-of-bounds", f"this load reaches {place}, outside UB")
            read = ~window.outside if read is None else read & ~window.outside
        data = gather(memory.data, units, unit_bytes)
        lanes = data.reshape(*units.shape[:-1], -1).view(self.dtype)
        poison = (
            self._poison_of_load(machine, buffer, window, number, read)
            if machine.sanitize
            else None
        )
        if window.enabled is not None:
            enabled = window.enabled.repeat(self.per_unit, axis=-1)
            lanes = np.where(enabled, lanes, self.dtype.type(0))
            poison = None if poison is None else if_any(poison * enabled)

        self._account(machine, buffer, window, window.enabled, read)
        if self.later_store and machine.sanitize:
            opened = units if read is None else units[read]
            machine.commit(lambda: machine.hazards.open_load(number, buffer, opened, unit_bytes))
        return Register(self._to_lanes(lanes), None if poison is None else self._to_lanes(poison))

    def _to_lanes(self, elements: Array) -> Array:
        if self.mode == "norm":
            return elements
        return (
            spread(elements, 2) if self.mode == "unpack" else elements.repeat(self.lanes, axis=-1)
        )

    def _poison_of_load(
        self, machine: Machine, buffer: Buffer, window: _Window, number: int, read: Array | None
    ) -> Array | None:
        units, unit_bytes = window.units, window.unit_bytes
        poison = if_any(gather(buffer.memory.poison, units, unit_bytes))
        if poison is not None:
            poison = self._per_element(poison)
            if (unwritten := poison == UNWRITTEN).any():
                stamp = machine.new_poison(
                    self.op,
                    "uninitialised",
                    unwritten,
                    lambda element: (
                        f"this load reads {window.describe(element)}, which nothing has written"
                    ),
                )
                poison = np.where(unwritten, stamp, poison)
        if self.by_byte:
            hazards = machine.hazards
            for stores, order in (
                (hazards.stores_racing_load(self.op, buffer, units, unit_bytes), ("store", "load")),
                (hazards.stores_overtaking(number, units, unit_bytes), ("load", "store")),
            ):
                if stores is not None:
                    stamp = self._race(machine, window.describe, self._per_element(stores), order)
                    poison = stamp if poison is None else np.where(stamp, stamp, poison)
        if window.outside is not None:
            outside = window.outside.repeat(self.per_unit, axis=-1)
            stamp = machine.new_poison(
                self.op,
                "out-of-bounds",
                outside,
                lambda element: self._out_of_bounds(buffer, window, element),
            )
            poison = stamp if poison is None else np.where(outside, stamp, poison)
        return poison

    def _race(
        self,
        machine: Machine,
        describe: Callable[[int], str],
        stores: Array,
        order: tuple[str, str],
    ) -> Array:
        def cause(element: int) -> str:
            return (
                f"this {self.verb} of {describe(element)} races with the store on line "
                f"{machine.line_of_access(int(stores.flat[element]))}, with no "
                f"`asc.barrier {order[0]} -> {order[1]}` between them"
            )

        return machine.new_poison(self.op, "missing-barrier", stores != 0, cause)

    def _store(
        self, machine: Machine, buffer: Buffer, window: _Window, value: Register, mask: Mask
    ) -> None:
        step = 2 if self.mode == "pack" else 1
        doubt, active = mask.lane_poison(self.mask_lane_bytes), mask.active(self.mask_lane_bytes)
        poison = joined((None if value.poison is None else value.poison[..., ::step], doubt))
        if active is not None and doubt is not None:
            active = active | (doubt != 0)
        parts = (window.units, value.lanes, mask.bits)
        trips = max((part.shape[:-1] for part in parts), key=len)
        if window.units.shape[:-1] != trips:
            window.units = np.broadcast_to(window.units, (*trips, window.units.shape[-1]))
        shape = (*trips, self.elements)
        lanes = value.lanes[..., ::step]
        data = as_bytes(lanes if lanes.shape == shape else np.broadcast_to(lanes, shape))
        units, unit_bytes, touched = window.units, window.unit_bytes, None

        if active is not None:
            active = np.broadcast_to(active, shape)
            by_unit = active.reshape(*trips, -1, self.per_unit)
            touched = np.asarray(by_unit.any(axis=-1))
            if self.strided and (touched != by_unit.all(axis=-1)).any():
                message = "a block-strided store of a partly active block is undefined on the chip"
                machine.fault(self.op, "partial-block", message)
        stray = window.outside
        if stray is not None and (stray := stray if touched is None else stray & touched).any():
            message = self._out_of_bounds(buffer, window, int(stray.argmax()) * self.per_unit)
            machine.fault(self.op, "out-of-bounds", message)
        if (
            self.strided
            and (units[..., 0] == units[..., 1]).any()
            and (touched is None or touched.sum(axis=-1).max() > 1)
        ):
            machine.fault(
                self.op, "field-range", "block stride 0 sends several blocks to one place"
            )
        self._account(machine, buffer, window, touched, touched)

        stain: Array | int = (
            0 if poison is None else np.broadcast_to(poison, shape).repeat(self.width, axis=-1)
        )
        if active is None:
            data = data.reshape(*units.shape, unit_bytes)
            stain = stain if isinstance(stain, int) else stain.reshape(data.shape)
        else:
            each = units[..., None] * self.per_unit + np.arange(self.per_unit)
            units, unit_bytes, data = each.reshape(shape)[active], self.width, data[active]
            stain = stain if isinstance(stain, int) else stain.reshape(*shape, self.width)[active]
        number = machine.number_access(self.op)
        machine.commit(lambda: self._write(machine, buffer, number, units, unit_bytes, data, stain))

    def _write(
        self,
        machine: Machine,
        buffer: Buffer,
        number: int,
        units: Array,
        unit_bytes: int,
        data: Array,
        poison: Array | int,
    ) -> None:
        if self.by_byte and machine.sanitize:
            earlier = machine.hazards.store(
                number,
                buffer,
                units,
                unit_bytes,
                lambda: self._feeding_loads,
                lambda load: self._waits_for(machine, load),
            )
            if earlier is not None:
                describe = partial(buffer.name_byte, units, unit_bytes)
                rows = earlier.reshape(*units.shape[:-1], -1)
                stamp = self._race(machine, describe, rows, ("store", "store"))
                poison = np.maximum(poison, stamp.reshape(earlier.shape))
        buffer.memory.write(units, unit_bytes, data, poison, number)

    @cached_property
    def _feeding_loads(self) -> set[ascv.AccessOperation]:
        return feeding_loads(self.op)

    def _waits_for(self, machine: Machine, load: int) -> bool:
        """Whether this run of the store needs the result of that run of a load."""
        op = machine.accesses[load]
        if op is None or op not in self._feeding_loads:
            return False
        return all(load >= trip.first_access for trip in machine.trips if trip.loop.is_ancestor(op))

    def _account(
        self,
        machine: Machine,
        buffer: Buffer,
        window: _Window,
        accessed: Array | None,
        in_buffer: Array | None,
    ) -> None:
        """Count bank conflicts, and tell a batch what it must keep apart."""
        trips = 1
        if machine.batch is not None:
            trips = machine.batch.trips
            machine.batch.touches.append(
                Touch(buffer, self.is_store, window.units, window.unit_bytes, in_buffer)
            )
        if self.by_byte and not self.strided:
            return
        every = BLOCK_BYTES // window.unit_bytes
        blocks = window.units if every == 1 else window.units[..., ::every] // every
        if not self.by_byte and window.outside is not None:
            accessed = in_buffer
        distances = blocks - blocks[..., :1]
        if accessed is not None:
            distances = np.where(accessed[..., ::every], distances, -1)
        rows = distances.reshape(-1, distances.shape[-1])
        patterns = rows if np.count_nonzero(rows != rows[0]) else rows[:1]
        lost = sum(
            _conflicts(machine.chip.ub_banks, tuple(b for b in row if b != -1), self.is_store)
            for row in patterns.tolist()
        )
        if lost:

            def count() -> None:
                machine.bank_conflict_cycles += lost * trips // len(patterns)

            machine.commit(count)
