"""The chip that a module is for."""

from xdsl.dialects.builtin import (
    StringAttr,
)
from xdsl.ir import Operation

from ...targets.chips import CHIPS, DEFAULT_CHIP, Chip
from ..diagnostics import InputError

CHIP_ATTR = "asc.chip"


def chip_named(name: str, where: Operation | None = None) -> Chip:
    if name not in CHIPS:
        raise InputError(where, f"chip {name} is not supported; choose from {', '.join(CHIPS)}")
    return CHIPS[name]


def chip_of(op: Operation) -> Chip:
    """The chip that the module around `op` records, or the default."""
    while (parent := op.parent_op()) is not None:
        op = parent
    if (recorded := op.attributes.get(CHIP_ATTR)) is None:
        return DEFAULT_CHIP
    return chip_named(recorded.data if isinstance(recorded, StringAttr) else str(recorded), op)


def require_of_chip(op: Operation, has_it: object, what: str, advice: str = "") -> None:
    """Refuse an op that needs what the module's chip lacks."""
    if not has_it:
        message = f"{op.name}: {chip_of(op).name} has no {what}"
        raise InputError(op, f"{message}; {advice}" if advice else message)
