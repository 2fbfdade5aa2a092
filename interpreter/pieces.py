"""Large tensors in a run that bounds errors: put off, and then computed in pieces that fit a cache.

Most are never whole: a piece is made when a consumer asks for it. The rest are *held*. Sums over
the same tensors are held in one sweep, so that they share each piece.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from math import isqrt, prod
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation

from ..dialects.memory import name_of
from .error_bounds import SINGLE
from .memory import MAX_BUFFER_BYTES
from .numerics import Array, DType, is_float
from .tensors import Deferred, Tensor, TooLargeError, check_size

PIECE_ELEMENTS = 384**2
_MOST_WAITING = 64
_LONG_CHAIN, _LONGEST_CHAIN = 64, 192
"""Of steps with no held tensor between them. A piece of the last is a recursion through all."""

Box: TypeAlias = tuple[tuple[int, int], ...]
"""The start and the stop on each axis."""
Memo: TypeAlias = dict[tuple[int, Box], Tensor]


def boxes(shape: Sequence[int]) -> Iterator[Box]:
    """Tiles that cover `shape`, as near square on the last two axes as they allow."""
    steps, room = list(shape), PIECE_ELEMENTS
    for axis in reversed(range(len(shape))):
        share = max(isqrt(room), room // shape[-2]) if 0 < axis == len(shape) - 1 else room
        steps[axis] = min(shape[axis], share)
        room //= steps[axis]
    return product(
        *(
            [(start, min(start + step, extent)) for start in range(0, extent, step)]
            for extent, step in zip(shape, steps, strict=True)
        )
    )


def window(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in box)


def extents_of(box: Box) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in box)


def working_type(dtype: DType) -> DType:
    return SINGLE if is_float(dtype) and dtype.itemsize < 4 else dtype


def error_type(dtype: DType) -> DType:
    return np.dtype(np.float64) if dtype.itemsize == 8 else SINGLE


def moved(piece: Tensor, move: Callable[[Array], Array]) -> Tensor:
    """Unlike `Tensor.map`, this leaves an axis of extent 1 where an array does not vary."""
    return Tensor(move(piece.values), None, None if piece.error is None else move(piece.error))


def as_piece(tensor: Tensor, rank: int) -> Tensor:
    dtype, error = tensor.values.dtype, tensor.error
    values = np.array(tensor.values, working_type(dtype), copy=None, ndmin=rank)
    if error is None or not error.any():
        return Tensor(values)
    return Tensor(values, None, np.array(error, error_type(dtype), copy=None, ndmin=rank))


def _cut(array: Array, box: Box) -> Array:
    steps = zip(box, array.strides, strict=True)
    return array[*(slice(*ends) if stride else slice(1) for ends, stride in steps), ...]


class Node(Deferred):
    """The result of `op`, or one of its operands. A piece broadcasts to its box."""

    def __init__(
        self, op: Operation, shape: tuple[int, ...], dtype: DType, sources: Sequence["Node"]
    ):
        self.op, self.shape, self.dtype, self.sources = op, shape, dtype, list(sources)
        self.space = shape
        """What a sweep that holds this tensor steps through."""
        self.held: Tensor | None = None
        self._whole: Tensor | None = None
        self.queue: list[Node] | None = None
        """The tensors that wait to be held, if this is one of them."""
        self.uses = 0
        for source in sources:
            source.uses += 1
        self.chain = 2 + max((each.chain for each in sources), default=0)

    @abstractmethod
    def compute(self, box: Box, memo: Memo) -> Tensor: ...

    def piece(self, box: Box, memo: Memo) -> Tensor:
        if self.held is not None:
            return moved(self.held, lambda array: _cut(array, box))
        if self.uses < 2:
            return self.compute(box, memo)
        if (key := (id(self), box)) not in memo:
            memo[key] = self.compute(box, memo)
        return memo[key]

    def visit(self, box: Box, memo: Memo, into: Tensor) -> None:
        """Do the part of holding that belongs to one box of `space`."""
        self._put(self.piece(box, memo), box, into)

    def _put(self, piece: Tensor, box: Box, into: Tensor) -> None:
        assert into.error is not None
        into.values[window(box)] = piece.values
        into.error[window(box)] = 0 if piece.error is None else piece.error

    def blank(self) -> Tensor:
        values = np.zeros(self.shape, working_type(self.dtype))
        return Tensor(values, None, np.zeros(self.shape, error_type(self.dtype)))

    def finish(self, into: Tensor) -> None:
        self.held, self.sources = as_piece(into, len(self.shape)), []

    def hold(self, queue: list["Node"]) -> None:
        """Have it computed once and kept, if it fits."""
        fits = prod(self.shape) * self.dtype.itemsize <= MAX_BUFFER_BYTES
        if fits and self.queue is None and self.held is None:
            self.queue, self.chain = queue, 0
            queue.append(self)
            if len(queue) > _MOST_WAITING:
                _sweep(queue)

    def hold_if_cheaper(self, queue: list["Node"]) -> None:
        if prod(self.shape) <= PIECE_ELEMENTS or self.chain > _LONG_CHAIN:
            self.hold(queue)
        if self.chain > _LONGEST_CHAIN:
            message = "too many ops in a row give tensors that are too large to keep"
            raise TooLargeError(self.op, message)

    def tensor(self, queue: list["Node"]) -> Tensor:
        check_size(self.op, name_of(self.op.results[0]), self.shape, self.dtype)
        self.hold(queue)
        while self.held is None:
            _sweep(queue)
        if self._whole is None:
            error = np.zeros(()) if self.held.error is None else self.held.error
            self._whole = Tensor(self.held.values.astype(self.dtype, copy=False), None, error)
        return self._whole

    def reach(self) -> set["Node"]:
        """The tensors not yet held whose pieces this one's are made from."""
        found, pending = set[Node](), list(self.sources)
        while pending:
            if (node := pending.pop()).held is None and node not in found:
                found.add(node)
                pending += node.sources if node.queue is None else ()
        return found


class Given(Node):
    """A tensor that is whole already. Its poison does not bear on any bound."""

    def __init__(self, op: Operation, tensor: Tensor):
        super().__init__(op, tensor.shape, tensor.values.dtype, ())
        self._tensor = tensor

    def compute(self, box: Box, memo: Memo) -> Tensor:
        if (key := (id(self._tensor), box)) not in memo:
            memo[key] = as_piece(self._tensor.map(lambda array: _cut(array, box)), len(box))
        return memo[key]


def _sweep(queue: list[Node]) -> None:
    """Hold the first that waits, and with it the others that can share its pieces."""
    group, shared = [queue[0]], queue[0].reach()
    for node in islice(queue, 1, None):
        if node.space == group[0].space:
            reach = node.reach()
            if not shared.isdisjoint(reach) and all(each.queue is None for each in reach):
                group.append(node)
    targets = [node.blank() for node in group]
    for box in boxes(group[0].space):
        memo: Memo = {}
        for node, target in zip(group, targets, strict=True):
            node.visit(box, memo, target)
    for node, target in zip(group, targets, strict=True):
        node.finish(target)
        queue.remove(node)
