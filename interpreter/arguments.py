"""Matching what a user gives to the arguments of a function."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType

from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import UNSIGNED_ATTR, argument_attr, name_of
from ..dialects.stock import is_shaped, shape_of
from .buffers import BufferMaker, merged
from .numerics import Array, is_float, real_array, round_once
from .scalar_semantics import required_dtype
from .tensors import Tensor, check_size, unwritten
from .values import POISON_DTYPE, UNWRITTEN


@dataclass(frozen=True)
class BufferArgument:
    numbers: list[int]
    """What sizes the buffer: its layout's symbols, or its dynamic extents."""
    shape: tuple[int, ...]
    contents: Array | None


def shape_text(shape: Sequence[int]) -> str:
    return (
        "x".join("?" if extent == DYNAMIC_INDEX else str(extent) for extent in shape) or "a scalar"
    )


class Signature:
    def __init__(self, function: func.FuncOp, buffers: Mapping[str, BufferMaker]):
        self._function, self.buffers = function, buffers
        self.names = [name_of(argument) for argument in function.args]
        if len(set(self.names)) < len(self.names):
            raise self._error("two arguments have the same name")
        for position in range(len(function.function_type.outputs)):
            if (name := f"result{position}") in buffers:
                raise self._error(f"rename %{name}: that is the name of a returned value")
        self.dtypes = {name_of(a): required_dtype(a.type, function) for a in function.args}
        self.unsigned = {
            name: np.dtype(f"u{self.dtypes[name].itemsize}")
            for name, argument in zip(self.names, function.args, strict=True)
            if self.dtypes[name].kind == "i" and argument_attr(argument, UNSIGNED_ATTR) is not None
        }
        self.array_shapes = {name_of(a): shape_of(a) for a in function.args if is_shaped(a)}
        """Of the buffers and the tensors, which are given alike."""
        self.pointers = {name_of(a): a for a in function.args if ascv.is_pointer(a)}
        """They take an array of any shape, in row-major order."""
        self.value_shapes = {
            name_of(a): a.type.get_shape() if isinstance(a.type, ShapedType) else ()
            for a in function.args
            if not is_shaped(a)
        }

    def _error(self, message: str) -> InputError:
        return InputError(self._function, message)

    def resolve(self, key: str) -> str:
        """The name of the argument that `key` gives by name or by position."""
        key = key.removeprefix("%")
        if key in self.names:
            return key
        if key.isdecimal() and len(key) < 9 and int(key) < len(self.names):
            return self.names[int(key)]
        listed = ", ".join(self.names) or "none"
        raise self._error(f"@{self._function.sym_name.data} has no argument {key}; it has {listed}")

    def by_name(self, items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for key, value in items:
            if (name := self.resolve(str(key))) in named:
                raise self._error(f"%{name} is given twice")
            named[name] = value
        return named

    def convert(self, name: str, value: Any) -> Array:
        """`value` in the element type of the argument. Masked elements stay masked."""
        dtype, data = self.unsigned.get(name, self.dtypes[name]), real_array(value)
        if data is None:
            raise self._error(f"%{name} takes a real number that fits 64 bits, or an array of them")
        converted = data
        if data.dtype != dtype:
            converted = round_once(data, dtype) if is_float(dtype) else data.astype(dtype)
            lossy = converted != data
            if dtype.kind == "i" and data.dtype.kind in "iu":  # A signless type takes either sign.
                lossy &= converted.view(f"u{dtype.itemsize}") != data
            if not is_float(dtype) and (lossy := lossy & ~np.ma.getmaskarray(value)).any():
                raise self._error(f"%{name} holds {dtype}, which can't represent {data[lossy][0]}")
        converted = converted.view(self.dtypes[name])
        return np.ma.array(converted, mask=value.mask) if np.ma.isMaskedArray(value) else converted

    def _check_shape(self, name: str, given: Sequence[int], expected: Sequence[int]) -> None:
        if len(given) != len(expected) or any(
            want not in (DYNAMIC_INDEX, have) for have, want in zip(given, expected, strict=True)
        ):
            raise self._error(
                f"%{name} must be {shape_text(expected)}, and is given as {shape_text(given)}"
            )

    def known_shapes(
        self, arrays: Mapping[str, Array], shapes: Mapping[str, Sequence[int]]
    ) -> dict[str, tuple[int, ...]]:
        """Of the buffers and tensors that are given an array or a shape, which must fit."""
        known = {name: tuple(shape) for name, shape in self.by_name(shapes.items()).items()}
        for name, static_shape in self.array_shapes.items():
            if name in self.pointers:
                continue
            if name in arrays and arrays[name].ndim:
                self._check_shape(name, arrays[name].shape, known.get(name, static_shape))
                known[name] = arrays[name].shape
            if name in known:
                self._check_shape(name, known[name], static_shape)
        return known

    def bind(
        self, arguments: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
    ) -> dict[str, Any]:
        """A NumPy value for each scalar, a `Tensor`, or a `BufferArgument`."""
        given = {k: self.convert(k, v) for k, v in self.by_name(arguments.items()).items()}
        known = self.known_shapes(given, shapes)
        self._flatten_pointers(given, known)
        extents: dict[str, list[int]] = {}
        for name, static_shape in self.array_shapes.items():
            layout = self.buffers[name].layout if name in self.buffers else None
            if name in known:
                pairs = zip(known[name], static_shape, strict=True)
                extents[name] = [extent for extent, static in pairs if static == DYNAMIC_INDEX]
                for symbol, extent in zip(
                    layout.symbols if layout else (), extents[name], strict=False
                ):
                    given.setdefault(symbol, np.array(extent))

        bound: dict[str, Any] = {}
        for name, shape in self.value_shapes.items():
            if name not in given:
                raise self._error(f"%{name} needs a value: --arg {name}=...")
            self._check_shape(name, given[name].shape, shape)
            bound[name] = np.asarray(given[name])[()]
        for name, static_shape in self.array_shapes.items():
            if name in self.buffers and (layout := self.buffers[name].layout) is not None:
                numbers = [int(bound[symbol]) for symbol in layout.symbols]
            elif name in extents or DYNAMIC_INDEX not in static_shape:
                numbers = extents.get(name, [])
            else:
                raise self._error(
                    f"%{name} has a dynamic shape: give it an array, or --shape {name}=..."
                )
            shape = tuple(merged(static_shape, numbers))
            if name in known:
                self._check_shape(name, known[name], shape)
            if name in self.buffers:
                bound[name] = BufferArgument(numbers, shape, given.get(name))
            else:
                bound[name] = self._tensor(name, shape, given.get(name))
        return bound

    def _flatten_pointers(self, given: dict[str, Array], known: dict[str, tuple[int, ...]]) -> None:
        for name, pointer in self.pointers.items():
            if name in given and given[name].ndim:
                given[name] = given[name].ravel()
                known.setdefault(name, given[name].shape)
            elif name not in known and pointer.first_use is not None:
                raise self._error(
                    f"%{name} is a pointer: give it an array, or a size with --shape {name}=..."
                )
            known[name] = (prod(known.get(name, (0,))),)
            if name in given and given[name].ndim:
                self._check_shape(name, given[name].shape, known[name])
        self.pointer_bytes(known)

    def pointer_bytes(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
        """Of the pointers that have a shape. Together they must fit UB."""
        sizes = {k: prod(shapes[k]) * self.dtypes[k].itemsize for k in self.pointers if k in shapes}
        room = asc.chip_of(self._function).spaces["ub"].size_bytes
        if (total_bytes := sum(sizes.values())) > room:
            raise self._error(f"the arrays take {total_bytes:,} B, and UB has {room:,} B")
        return sizes

    def _tensor(self, name: str, shape: tuple[int, ...], contents: Array | None) -> Tensor:
        """As in a buffer, what is not given or is masked starts unwritten."""
        if min(shape, default=0) < 0:
            raise self._error(f"%{name} has the negative shape {list(shape)}")
        check_size(self._function, name, shape, self.dtypes[name])
        if contents is None:
            return unwritten(shape, self.dtypes[name])
        mask = np.ma.getmaskarray(contents)
        poison = mask * POISON_DTYPE.type(UNWRITTEN) if mask.any() else None
        tensor = Tensor(np.asarray(np.ma.getdata(contents)), poison)
        return tensor.map(lambda array: np.broadcast_to(array, shape))
