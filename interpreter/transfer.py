"""One load or store of a window, with the sanitizer's checks."""

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..analysis.banks import SUB_BANK_BYTES, conflict_cycles, element_conflict_cycles
from ..analysis.registers import feeding_loads, streamed_loads
from ..dialects import ascv
from ..targets.chips import BLOCK_BYTES, Banks
from .conversions import lane_dtype
from .machine import Machine, Touch
from .memory import Buffer, as_bytes, gather, per_element
from .numerics import Array, bits_of
from .scalar_semantics import UndefinedError
from .values import UNWRITTEN, Mask, Register, if_any, joined
from .vector_semantics import arranged
from .windows import Locator, Window

_NOWHERE = 2**62


@cache
def _conflicts(banks: Banks, blocks: tuple[int, ...], is_store: bool) -> int:
    return conflict_cycles(banks, blocks, is_store)


@lru_cache(maxsize=1024)
def _element_conflicts(banks: Banks, addresses_bytes: tuple[int, ...]) -> int:
    return element_conflict_cycles(banks, addresses_bytes)


def _clashes(units: Array, lanes: Array, active: Array | None) -> Array:
    """The active lanes that store to the same element as one with another value."""
    bits, on = bits_of(lanes), np.ones(lanes.shape, bool) if active is None else active
    apart = np.where(on, units, -1 - np.arange(len(units.T)))
    if np.diff(np.sort(apart)).all():
        return np.zeros(lanes.shape, bool)
    rivals = (units[..., None] == units[..., None, :]) & (bits[..., None] != bits[..., None, :])
    return (rivals & on[..., None, :]).any(axis=-1) & on


class Access(Locator):
    """One load or store. `later_store` says that a store might overtake this load."""

    def __init__(self, op: ascv.AccessOperation, later_store: bool):
        super().__init__(op)
        self.later_store, self.is_store = later_store, op.is_store
        self.dtype, self.mode = lane_dtype(op.register.element), op.mode_name
        self._arrange = partial(arranged, self.mode, lanes=op.register.lanes)
        self._stored_lanes = slice(0, op.elements * op.spacing, op.spacing)
        self._is_masked = op.governing_mask is not None

    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        if not self.is_store:
            loaded = self.load(machine, buffer, self.locate(machine, buffer, *operands))
            return loaded if self.mode == "norm" else loaded.moved(self._arrange)
        value, *place = operands
        mask, place = (place[-1], place) if self.by_byte else (place[0], place[1:])
        if self.mode != "norm":
            value = value.moved(itemgetter((..., self._stored_lanes)))
        window = self.locate(machine, buffer, *place)
        return self.store(machine, buffer, window, value, mask if self._is_masked else None)

    def _per_element(self, per_byte: Array) -> Array:
        return per_element(per_byte.reshape(*per_byte.shape[:-2], -1), self.width)

    def load(self, machine: Machine, buffer: Buffer, window: Window) -> Register:
        """The elements of the window, in order."""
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
            lanes = np.where(enabled, lanes, np.zeros((), self.dtype))
            poison = None if poison is None else if_any(poison * enabled)
        if window.doubt is not None:
            doubt = window.doubt.repeat(self.per_unit, axis=-1)
            lanes, poison = np.broadcast_arrays(
                lanes, doubt if poison is None else np.maximum(poison, doubt)
            )

        self._account(machine, buffer, window, window.enabled, read)
        if self.later_store and machine.sanitize:
            opened = units if read is None else units[read]
            machine.commit(lambda: machine.hazards.open_load(number, buffer, opened, unit_bytes))
        return Register(lanes, poison)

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

    def store(
        self, machine: Machine, buffer: Buffer, window: Window, value: Register, mask: Mask | None
    ) -> None:
        """`value` has a lane for each element of the window."""
        lanes, poison, active = value.lanes, value.poison, None
        parts = [window.units, lanes]
        if mask is not None:
            doubt, active = (
                mask.lane_poison(self.mask_lane_bytes),
                mask.active(self.mask_lane_bytes),
            )
            poison = joined((poison, doubt))
            parts.append(mask.bits)
            if active is not None and doubt is not None:
                active = active | (doubt != 0)
        trips = max((part.shape[:-1] for part in parts), key=len)
        if window.units.shape[:-1] != trips:
            window.units = np.broadcast_to(window.units, (*trips, window.units.shape[-1]))
        shape = (*trips, lanes.shape[-1])
        lanes = lanes if lanes.shape == shape else np.broadcast_to(lanes, shape)
        data = as_bytes(lanes)
        units, unit_bytes, touched, by_unit = window.units, window.unit_bytes, None, None

        if active is not None:
            active = np.broadcast_to(active, shape)
            by_unit = active.reshape(*trips, -1, self.per_unit)
            touched = np.asarray(by_unit.any(axis=-1))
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
        if self.indexed and (clashes := _clashes(units, lanes, active)).any():
            cause = "several lanes of this scatter store different values to {}"
            stamp = machine.new_poison(
                self.op, "undefined", clashes, lambda lane: cause.format(window.describe(lane))
            )
            poison = joined((poison, stamp))
        self._account(machine, buffer, window, touched, touched, by_unit)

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

    @cached_property
    def _streamed_loads(self) -> dict[Operation, Operation]:
        return streamed_loads(self.op)

    def _waits_for(self, machine: Machine, load: int) -> bool:
        """Whether this run of the store needs the result of that run of a load."""
        op = machine.accesses[load]
        if op is None or not (op in self._feeding_loads or op in self._streamed_loads):
            return False
        earlier_in = [
            trip.loop
            for trip in machine.trips
            if load < trip.first_access and trip.loop.is_ancestor(op)
        ]
        return (
            earlier_in[0] is self._streamed_loads.get(op)
            if earlier_in
            else (op in self._feeding_loads)
        )

    def _account(
        self,
        machine: Machine,
        buffer: Buffer,
        window: Window,
        accessed: Array | None,
        in_buffer: Array | None,
        elements: Array | None = None,
    ) -> None:
        """Count bank conflicts, and tell the machine which bytes were touched."""
        place = window.units, window.unit_bytes
        machine.touch(Touch(buffer, self.is_store, *place, in_buffer, elements))
        trips = 1 if machine.batch is None else machine.batch.trips // max(machine.batch.span, 1)
        units, chip = window.units, machine.chip
        if units.shape[-1] == 1 or (self.by_byte and not (self.strided or self.indexed)):
            return
        if not self.by_byte and window.outside is not None:
            accessed = in_buffer
        by_block = window.unit_bytes == BLOCK_BYTES
        if not self.by_byte:
            by_block = (is_adjacent := units[..., 1] - units[..., 0] == 1).all()
            if not by_block and is_adjacent.any():
                raise UndefinedError("some trips move blocks, and some single elements")
        if by_block:
            every = BLOCK_BYTES // window.unit_bytes
            places = units if every == 1 else units[..., ::every] // every
            places = places - places[..., :1]
        else:
            every, places = 1, units * window.unit_bytes
            places = places - (places[..., :1] & -SUB_BANK_BYTES)
        if accessed is not None:
            places = np.where(accessed[..., ::every], places, _NOWHERE)
        rows = places.reshape(-1, places.shape[-1])
        patterns = rows if np.count_nonzero(rows != rows[0]) else rows[:1]
        lost = 0
        for row, times in Counter(map(tuple, patterns.tolist())).items():
            touched = tuple(place for place in row if place != _NOWHERE)
            lost += times * (
                _conflicts(chip.ub_banks, touched, self.is_store)
                if by_block
                else _element_conflicts(chip.ub_banks, touched)
            )
        if lost:

            def count() -> None:
                machine.bank_conflict_cycles += lost * trips // len(patterns)

            machine.commit(count)
