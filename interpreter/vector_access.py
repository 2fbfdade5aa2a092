"""Executable forms of the loads and stores, with the sanitizer's checks."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ..analysis.banks import conflict_cycles
from ..analysis.registers import feeding_loads
from ..dialects import ascv
from ..targets.chips import BLOCK_BYTES, Banks
from .machine import Machine, Touch
from .memory import Buffer, as_bytes, gather, per_element
from .numerics import Array
from .scalar_semantics import required_dtype
from .values import UNWRITTEN, Mask, Register, if_any, joined
from .vector_semantics import spread
from .windows import Locator, Window


@cache
def _conflicts(banks: Banks, blocks: tuple[int, ...], is_store: bool) -> int:
    return conflict_cycles(banks, blocks, is_store)


class Access(Locator):
    """One load or store. `later_store` says that a store might overtake this load."""

    def __init__(self, op: ascv.AccessOperation, later_store: bool):
        super().__init__(op)
        self.later_store, self.is_store = later_store, op.is_store
        self.dtype, self.lanes = required_dtype(op.register.element, op), op.register.lanes
        self.mode, self.elements = op.mode_name, op.elements
        self.mask_lane_bytes = op.mask_lane_bytes

    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Register | None:
        if not self.is_store:
            locate = self._by_offset if self.by_byte else self._by_index
            loaded = self._load(machine, buffer, locate(machine, buffer, *operands))
            if self.strided and (doubt := operands[-1].lane_poison(self.width)) is not None:
                by_block = doubt.reshape(*doubt.shape[:-1], -1, self.per_unit).max(axis=-1)
                poison = np.maximum(
                    by_block.repeat(self.per_unit, axis=-1),
                    0 if loaded.poison is None else loaded.poison,
                )
                return Register(*np.broadcast_arrays(loaded.lanes, poison))
            return loaded
        value, *place = operands
        if self.by_byte:
            mask, window = place[-1], self._by_offset(machine, buffer, *place)
        else:
            mask, window = place[0], self._by_index(machine, buffer, *place[1:])
        return self._store(machine, buffer, window, value, mask)

    def _per_element(self, per_byte: Array) -> Array:
        return per_element(per_byte.reshape(*per_byte.shape[:-2], -1), self.width)

    def _load(self, machine: Machine, buffer: Buffer, window: Window) -> Register:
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
        poison = self._poison_of_load(machine, buffer, window, number) if machine.sanitize else None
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
        self, machine: Machine, buffer: Buffer, window: Window, number: int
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
        self, machine: Machine, buffer: Buffer, window: Window, value: Register, mask: Mask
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
        window: Window,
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


def access_instruction(op: ascv.AccessOperation, later_store: bool) -> Callable[..., Any]:
    return Access(op, later_store)
