"""The arguments of each case of a check: from the oracle, or random."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import prod
from typing import Any, Protocol

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX

from ..dialects.diagnostics import InputError
from ..interpreter.arguments import Signature
from ..interpreter.engine import Engine
from ..interpreter.memory import MAX_BUFFER_BYTES
from ..interpreter.numerics import is_float
from .oracle import Oracle

Params = dict[str, Any]
Shapes = dict[str, Sequence[int]]


class Signed(Protocol):
    signature: Signature


def widened(signature: Signature, values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `rounded_for`'s values that an oracle may change, with floats in float64."""

    def wide(name: str, value: Any) -> Any:
        if name not in signature.dtypes:
            return copy.deepcopy(value)
        array = value.astype(np.float64 if is_float(value.dtype) else value.dtype)
        return array if array.ndim else array.item()

    return {name: wide(name, value) for name, value in values.items()}


@dataclass(frozen=True)
class Inputs:
    oracle: Oracle | None
    arguments: Mapping[str, Any]
    shapes: Mapping[str, Sequence[int | str]]
    seed: int

    def shapes_for(self, engine: Signed, params: Params) -> Shapes:
        def extent(entry: int | str) -> int:
            value = params.get(entry) if isinstance(entry, str) else entry
            if not isinstance(value, int) or value < 0:
                raise InputError(
                    None, f"the extent {entry} needs a whole number from --set or --sweep"
                )
            return value

        declared = self.oracle.shapes(params) if self.oracle else {}
        shapes: Shapes = {k: v for k, v in declared.items() if k in engine.signature.array_shapes}
        shapes.update((name, list(map(extent, shape))) for name, shape in self.shapes.items())
        return shapes

    def values_for(self, engine: Engine, params: Params, shapes: Shapes) -> dict[str, Any]:
        """An oracle's values come rounded to the kernel's types, and widened again."""
        values = self.rounded_for(engine, params, shapes)
        return values if self.oracle is None else widened(engine.signature, values)

    def rounded_for(self, engine: Engine, params: Params, shapes: Shapes) -> dict[str, Any]:
        """An oracle's values come in the kernel's types."""
        if self.oracle is None:
            return self._random(engine, params, shapes)
        signature, values = engine.signature, self.from_oracle(engine.signature, params)
        for name in values.keys() & signature.dtypes.keys():
            converted = signature.convert(name, values[name])
            values[name] = converted.view(signature.unsigned.get(name, converted.dtype))
        return values

    def from_oracle(self, signature: Signature, params: Params) -> dict[str, Any]:
        assert self.oracle is not None
        given = signature.by_name(self.arguments.items())
        if both := sorted(given.keys() & params.keys()):
            raise InputError(None, f"{both[0]} is given both as an argument and as a parameter")
        return self.oracle.inputs(self._generator(params), params) | given

    def stated(self, signature: Signature, params: Params) -> dict[str, Any]:
        """The arguments that are given outright, or by a parameter of their name."""
        extents = {entry for shape in self.shapes.values() for entry in shape}
        scalars = [(k, v) for k, v in params.items() if k in signature.names or k not in extents]
        if self.oracle:  # Its other parameters are its own.
            scalars = [(k, v) for k, v in scalars if k in signature.value_shapes]
        unknown = [k for k, _ in scalars if k.isidentifier() and k not in signature.names]
        if unknown and (advice := self.shape_advice(signature, params)):
            message = f"{unknown[0]} is neither an argument nor an extent"
            raise InputError(None, f"{message}; size the dynamic arguments as in {advice}")
        return signature.by_name([*scalars, *self.arguments.items()])

    def shape_advice(self, signature: Signature, params: Params, only: str | None = None) -> str:
        """A `--shape` for each dynamic argument that lacks one, with parameters as its extents."""
        given = set(map(signature.resolve, map(str, (*self.shapes, *self.arguments))))
        integers = [name for name, value in params.items() if type(value) is int]
        names = cycle(
            [name for name in integers if name not in signature.names] or integers or "mn"
        )
        return " ".join(
            f"--shape {name}="
            + "x".join(next(names) if extent == DYNAMIC_INDEX else str(extent) for extent in shape)
            for name, shape in signature.array_shapes.items()
            if DYNAMIC_INDEX in shape and name not in given and only in (None, name)
        )

    def _generator(self, params: Params) -> np.random.Generator:
        # A case gets the same data whatever sweep it is part of, so a failure can be run alone.
        return np.random.default_rng([self.seed, *repr(sorted(params.items())).encode()])

    def _random(self, engine: Engine, params: Params, shapes: Shapes) -> dict[str, Any]:
        signature, rng = engine.signature, self._generator(params)
        values = self.stated(signature, params)
        for name, shape in signature.value_shapes.items():
            if (
                name not in values
                and is_float(signature.dtypes[name])
                and DYNAMIC_INDEX not in shape
            ):
                values[name] = np.clip(rng.uniform(0.5, 1.5, shape), *engine.assumed_range(name))
        for name, argument in signature.bind(values, shapes).items():
            if name in signature.array_shapes and name not in values:
                dtype, shape = signature.dtypes[name], [max(extent, 0) for extent in argument.shape]
                if prod(shape) * dtype.itemsize > MAX_BUFFER_BYTES:
                    continue  # The run says so.
                if is_float(dtype):
                    values[name] = rng.standard_normal(shape)
                else:
                    values[name] = rng.integers(2 if dtype.kind == "b" else 8, size=shape)
        return values
