"""The C or C++ of scalar arithmetic, loops and branches, which the code for every chip shares."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import ClassVar, cast

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator

from ..analysis.expr import Expr
from ..analysis.indices import Indices, integer_constant, is_integer
from ..analysis.structure import Loop, carried_by, counter_of, terminator_of
from ..dialects import asc, ascm, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import function_of, name_of
from ..dialects.stock import is_tensor
from .c_code import Binding, Braces, Declarations, Line, Statement, Text, Variables, marks_in
from .c_scalars import ScalarSpeller, binary, compare, integer, type_name

_RING = arith.AddiOp | arith.SubiOp | arith.MuliOp
_SAYS_WHAT_IT_TAKES = (
    asc.CopyOperation | asc.MmadOp | ascm.Instruction | asc.SignalOperation | scf.IfOp
)
_LOGICAL = asc.CopyOp | asc.MatmulOp | asc.ViewOp | ascv.LogicalAccessOperation
_MOST_INLINED_LENGTH = 120
_STEMS = {
    **{"add": "total", "sub": "rest", "mul": "product", "div": "quotient", "rem": "remainder"},
    **{"min": "least", "max": "most", "cmp": "holds"},
}
_VECTOR_STEMS = {
    **{"duplicate": "filled", "compare": "holds", "compares": "holds", "select": "chosen"},
    **{"deinterleave": "odd", "interleave": "upper", "load": "loaded"},
}


def stem_of(value: SSAValue) -> str:
    """Its name in the source, or else one for what it is."""
    if value.name_hint or function_of(value):
        return name_of(value)
    users = [use.operation for use in value.uses]
    if any(isinstance(op, ascv.LoopOp) and op.trips is value for op in users):
        return "trips"
    if isinstance(value, BlockArgument):
        return "carried" if value.index else "i"
    if isinstance(owner := value.owner, Loop):
        return stem_of(carried_by(owner)[list(owner.results).index(value)])  # pyright: ignore[reportArgumentType]
    assert isinstance(owner, Operation)
    mnemonic = owner.name.partition(".")[2]
    if owner.dialect_name() == "arith":
        return _STEMS.get(mnemonic[:3], "value")
    stem = _VECTOR_STEMS.get(mnemonic, mnemonic)
    return {"odd": "even", "upper": "lower"}.get(stem, stem) if value is owner.results[0] else stem


def is_scalar(value: SSAValue) -> bool:
    return type_name(value.type) is not None


def is_pure_scalar(op: Operation) -> bool:
    is_computed = op.dialect_name() in ("arith", "math") or isinstance(op, asc.BoundOp)
    return is_computed and len(op.results) == 1 and is_scalar(op.results[0])


class Scope:
    """What the writers of one function's code share."""

    def __init__(self, function: func.FuncOp, variables: Variables):
        self.variables, self.indices, self._function = variables, Indices(function), function

    @cached_property
    def ranks(self) -> dict[SSAValue, int]:
        """The order of factors: counters, and then the others as they are defined."""
        ops = list(self._function.walk())
        blocks = [block for op in ops for region in op.regions for block in region.blocks]
        values: list[SSAValue] = [each for block in blocks[::-1] for each in block.args]
        values += (each for op in ops for each in op.results)
        return {value: rank for rank, value in enumerate(values)}


class BlockWriter(ABC):
    SPELLER: ClassVar[type[ScalarSpeller]] = ScalarSpeller
    MOST_INLINED_ATOMS: ClassVar[int] = 12

    def __init__(self, scope: Scope, index_bits: int = 64):
        self.variables, self.indices, self._scope = scope.variables, scope.indices, scope
        self.speller = self.SPELLER(index_bits, self._is_natural)
        self.declared = Declarations()
        self.body: list[Statement] = [self.declared]
        self.texts: dict[SSAValue, Text] = {}
        self._computed: dict[tuple[str, Text], Text] = {}
        self._polynomials: dict[SSAValue, Expr] = {}

    @abstractmethod
    def write_other(self, op: Operation) -> None:
        """An op that is no scalar arithmetic, loop or branch."""

    def from_outside(self, value: SSAValue) -> Text:
        raise NotImplementedError

    def _is_natural(self, value: SSAValue, op: Operation) -> bool:
        return is_integer(value) and self.indices.at_most(0, self.indices.expr(value), op)

    def line(self, text: str, declares: str | None = None) -> None:
        self.body.append(Line(text, declares))

    def declare(self, type_: str, name: str, value: Text | str) -> str:
        variable = self.variables.new(name)
        self.line(f"{type_} {variable} = {value};", variable)
        return variable

    @contextmanager
    def within(self, body: list[Statement]) -> Generator[None]:
        outer = self.body, self.declared, self._computed
        self.body, self.declared, self._computed = body, Declarations(), {}
        body.append(self.declared)
        yield
        self.body, self.declared, self._computed = outer

    @contextmanager
    def braces(self, head: str) -> Generator[Braces]:
        self.body.append(braces := Braces(head, []))
        with self.within(braces.body):
            yield braces

    def value(self, value: SSAValue) -> Text:
        if isinstance(value.owner, arith.ConstantOp):
            return self.texts.get(value) or self.speller.literal(value.owner)
        if value not in self.texts:
            self.texts[value] = self.from_outside(value)
        return self.texts[value]

    def polynomial(self, value: SSAValue) -> Expr:
        """Sums and products of indices, multiplied out as far as that stays short."""
        pending = [value]  # A stack, since chains can be longer than Python's.
        while pending:
            op, known = (top := pending[-1]).owner, self._polynomials
            if top in known:
                pending.pop()
            elif (constant := integer_constant(top)) is not None:
                known[top] = Expr.of(constant)
            elif not (isinstance(op, _RING) and top.type == IndexType()):
                known[top] = Expr.of(top)
            elif missing := [each for each in op.operands if each not in known]:
                pending += missing
            else:
                a, b = known[op.lhs], known[op.rhs]
                whole = (
                    a * b
                    if isinstance(op, arith.MuliOp)
                    else a + b * (1 - 2 * isinstance(op, arith.SubiOp))
                )
                known[top] = whole if whole.size <= self.MOST_INLINED_ATOMS else Expr.of(top)
        return self._polynomials[value]

    def sum_of(self, expr: Expr) -> Text:
        total: Text | None = None
        for monomial, count in sorted(
            expr.terms.items(), key=lambda term: (term[1] < 0, not term[0])
        ):
            atoms = cast(Sequence[SSAValue], monomial)
            factors = list(map(self.value, sorted(atoms, key=self._scope.ranks.__getitem__)))
            size = count if total is None else abs(count)
            factors += [integer(size)] * (size != 1 or not factors)
            term = reduce(lambda a, b: binary(a, "*", b, Binding.PRODUCT), factors)
            total = term if total is None else binary(total, "+-"[count < 0], term, Binding.SUM)
        return total or integer(0)

    def in_units(self, offset: SSAValue, unit_bytes: int) -> Text | None:
        """An offset in bytes as a count of units, if each of its terms is whole."""
        whole, rest = self.polynomial(offset).split_multiples(unit_bytes)
        return self.sum_of(whole) if rest == 0 else None

    def subscript(self, offset_bytes: SSAValue, element_bytes: int) -> str:
        """What follows a tensor to move it on by this offset."""
        count = self.in_units(offset_bytes, element_bytes) or binary(
            self.value(offset_bytes), "/", integer(element_bytes), Binding.PRODUCT
        )
        return f"[{count}]" * (count.text != "0")

    def write_scalar(self, op: Operation) -> None:
        (result,) = op.results
        if isinstance(op, arith.ConstantOp):
            if is_integer(result) or result.name_hint is None:
                return
            text = self.speller.literal(op)
        elif isinstance(op, asc.BoundOp):
            text = self.value(op.value)
        else:
            text = self.speller.spell(op, list(map(self.value, op.operands)))
        self.define(op, text)

    def define(self, op: Operation, text: Text) -> None:
        """The result gets a variable, unless its expression reads well where it is used."""
        (result,) = op.results
        users = [use.operation for use in result.uses]
        # What a loop does not change stays outside it, unless it is as cheap as an address.
        is_local = len(users) == 1 and users[0].parent is op.parent
        is_field = is_local and isinstance(users[0], _SAYS_WHAT_IT_TAKES)
        is_short = (result.name_hint is None or is_field) and len(text.text) < _MOST_INLINED_LENGTH
        is_cheap = isinstance(op, _RING) and self.polynomial(result) != Expr.of(result)
        is_repeated = any(map(self.speller.repeats_operands, users))
        is_alias = marks_in(text.text) == {text.text}
        if not (is_alias or (is_short and (is_local or is_cheap) and not is_repeated)):
            # A bound only gives its operand a name.
            named = next(
                (each.results[0] for each in users if isinstance(each, asc.BoundOp)), result
            )
            type_ = self.speller.type_of(result.type, op)
            if (key := (type_, text)) not in self._computed:
                stem = stem_of(result if result.name_hint else named)
                self._computed[key] = Text(self.declare(type_, stem, text))
            text = self._computed[key]
        self.texts[result] = text

    def write_block(self, block: Block) -> None:
        for op in block.ops:
            self.write_op(op)

    def write_op(self, op: Operation) -> None:
        if is_pure_scalar(op):
            self.write_scalar(op)
        elif isinstance(op, Loop):
            self.write_loop(op)
        elif isinstance(op, scf.WhileOp):
            self._write_while(op)
        elif isinstance(op, scf.IfOp):
            self._write_branch(op)
        elif not op.has_trait(IsTerminator):
            self.write_other(op)

    def new_variable(self, like: SSAValue, op: Operation) -> Text:
        """One that has no value yet."""
        variable = self.variables.new(stem_of(like))
        self.declared.variables.append((self.speller.type_of(like.type, op), variable))
        return Text(variable)

    def assign(self, target: Text, source: Text, like: SSAValue) -> None:
        self.line(f"{target} = {source};")

    def start_carrying(self, init: SSAValue, carried: SSAValue, loop: Loop) -> Text:
        variable = self.variables.new(stem_of(carried))
        self.line(f"{self.speller.type_of(init.type, loop)} {variable} = {self.value(init)};")
        return Text(variable)

    def hand_over(self, targets: Sequence[Text], end: Operation) -> None:
        """Assign all at once: a value that an earlier assignment would overwrite is saved first."""
        moves = [(t, self.value(v), v) for t, v in zip(targets, end.operands, strict=True)]
        moves = [move for move in moves if move[0] != move[1]]
        for position, (target, source, like) in enumerate(moves):
            if any(earlier.text in source.text for earlier, _, _ in moves[:position]):
                self.assign(saved := self.new_variable(like, end), source, like)
                moves[position] = target, saved, like
        for move in moves:
            self.assign(*move)

    def write_loop(self, loop: Loop) -> Braces:
        pairs = zip(loop.iter_args, carried_by(loop), strict=True)
        carried = [self.start_carrying(init, argument, loop) for init, argument in pairs]
        counter = self.texts[counter_of(loop)] = Text(self.variables.new(stem_of(counter_of(loop))))
        if isinstance(loop, ascv.LoopOp):
            first, stop, step = f"uint16_t {counter} = 0", self.value(loop.trips), "1"
        else:
            first = f"{self.speller.type_of(loop.lb.type, loop)} {counter} = {self.value(loop.lb)}"
            stop, step = self.value(loop.ub), self.value(loop.step).text
        onward = f"++{counter}" if step == "1" else f"{counter} += {step}"
        with self.braces(f"for ({first}; {compare(counter, 'lt', stop)}; {onward})") as braces:
            self.texts.update(zip(carried_by(loop), carried, strict=True))
            self.write_block(loop.body.block)
            self.hand_over(carried, terminator_of(loop.body.block))
        self.texts.update(zip(loop.results, carried, strict=True))
        return braces

    def _write_while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        carried = [self.new_variable(each, op) for each in before.args]
        results = [self.new_variable(each, op) for each in after.args]
        self.hand_over(carried, op)
        self.line(f"bool {(goes_on := self.variables.new('goes_on'))} = true;")
        self.texts.update(zip((*before.args, *after.args), (*carried, *results), strict=True))
        with self.braces(f"while ({goes_on})"):
            self.write_block(before)
            self.hand_over([Text(goes_on), *results], terminator_of(before))
            with self.braces(f"if ({goes_on})"):
                self.write_block(after)
                self.hand_over(carried, terminator_of(after))
        self.texts.update(zip(op.results, results, strict=True))

    def _write_branch(self, op: scf.IfOp) -> None:
        results = [self.new_variable(each, op) for each in op.results]
        self.texts.update(zip(op.results, results, strict=True))
        self.body.append(braces := Braces(f"if ({self.value(op.cond)})", []))
        for region, body in zip(op.regions, (braces.body, braces.otherwise), strict=True):
            for block in region.blocks:
                with self.within(body):
                    self.write_block(block)
                    self.hand_over(results, terminator_of(block))


def refusal(op: Operation, where: str) -> InputError:
    is_early = isinstance(op, _LOGICAL) or op.dialect_name() == "linalg"
    is_early |= any(map(is_tensor, (*op.operands, *op.results)))
    cause = (
        "it is no instruction yet; add -p asc-compile" if is_early else f"it has no form {where}"
    )
    return InputError(op, f"can't write {op.name} as Ascend C: {cause}")
