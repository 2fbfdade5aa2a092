"""Every variant of every `sve` op that touches no memory, in a few programs, with hard inputs."""

import re
from io import StringIO
from itertools import product

import numpy as np
from native_harness import filled_in
from xdsl.dialects.builtin import MemRefType, f32
from xdsl.dialects.test import TestOp as Maker
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xasc import api
from xasc.dialects import sve
from xasc.interpreter.numerics import dtype_of

OPERANDS = "abc"
_NEEDS_NO_TYPE = sve.LeadingOperation | sve.LogicOperation


def _built(kind, vector, other, words):
    """None unless it verifies."""
    result = vector.scalar if kind is sve.ReduceOp else vector
    model = kind.of(Maker(result_types=[vector] * len(kind.SIGNATURE)).results, result, **words)
    fixed = {"a": other, "m": MemRefType(f32, [1])}
    try:
        types = [fixed.get(letter) or model.expected_type(letter) for letter in kind.SIGNATURE]
        op = kind.of(Maker(result_types=types).results, result, **words)
        op.verify()
    except VerifyException:
        return None
    return op


def variants(kind):
    """For each type, keyword and count. They stand in no block."""
    choices = {each.property: each.choices for each in kind.KEYWORDS}
    choices |= {"term": range(8)} if kind is sve.TrigStepOp else {}
    choices |= {"bytes": (False, 1, 2, 4)} if "bytes" in kind.COUNTS else {}
    vectors = list(map(sve.VectorType, sve.LANE_TYPES))
    own = vectors[:1] if issubclass(kind, _NEEDS_NO_TYPE) else vectors
    others = vectors if "a" in kind.SIGNATURE else [None]
    for vector, other, *words in product(own, others, *choices.values()):
        if op := _built(kind, vector, other, dict(zip(choices, words, strict=True))):
            yield op


def register_variants():
    return [
        op
        for kind in sve.SVE.operations
        if not issubclass(kind, sve.AddressOperation | sve.TagOp | sve.StrideOp)
        for op in variants(kind)
    ]


def spelled(op, operands):
    """Its text, from the name on."""
    words = [op.properties[each.property].data for each in op.KEYWORDS]
    counts = [f"{x} {op.properties[x].value.data}" for x in op.COUNTS if x in op.properties]
    listed = "".join(
        f"{' + ' if letter == 'o' else ', ' * bool(place)}{name}"
        for place, (letter, name) in enumerate(zip(op.SIGNATURE, operands, strict=True))
    )
    ending = [] if op.FIXED_RESULTS is not None else [f": {op.results[0].type}"]
    return " ".join([op.name, *words, listed, *counts, *ending])


def table_of(type_):
    """Signed and unsigned lanes share their inputs."""
    element = getattr(type_, "element", type_)
    return str(element).removeprefix("u")


def _operand(lines, type_, place):
    letter, table = OPERANDS[place], table_of(type_)
    name = f"%{letter}_{getattr(type_, 'element', f'scalar_{type_}')}"
    if isinstance(type_, sve.VectorType):
        lines[name] = f"sve.ld1 %all, %{letter}{table} + %at : {type_}"
    else:
        lines[name] = f"memref.load %{letter}{table}[%i, %c0] : {_input_type(table)}"
    return name


def _input_type(table):
    return f"memref<?x{512 // int(table[1:])}x{table}>"


TABLES = ("f16", "f32", "f64", "i8", "i16", "i32", "i64")


def program(ops):
    """Row i of the inputs gives row i of `%out`, which has 64 bytes for each op."""
    loads, body = {}, []
    for number, op in enumerate(ops):
        operands, sources = [], 0
        for place, type_ in enumerate(op.operand_types):
            if isinstance(type_, sve.PredicateType):
                operands.append(f"%p{place}")
            elif str(type_) == "index":
                operands.append(f"%bound{place}")
            else:
                operands.append(_operand(loads, type_, sources))
                sources += 1
        body.append(f"{(result := f'%r{number}')} = {spelled(op, operands)}")
        if isinstance(op, sve.PredicateOperation):
            body.append(f"{result}v = sve.sel {result}, %ones, %zeros : !sve.vec<i8>")
        elif isinstance(op, sve.ReduceOp):
            body.append(f"{result}v = sve.dup {result} : {op.vector}")
        body += [
            f"%o{number + 1} = arith.addi %o{number}, %c64 : index",
            f"sve.st1 %all, %out + %o{number}, {body[-1].split()[0]}",
        ]
    arguments = [f"%{x}{table}: {_input_type(table)}" for table in TABLES for x in OPERANDS]
    predicates = [
        f"""%flags{place} = sve.ld1 %all, %{letter}flags + %at : !sve.vec<i8>
        %p{place} = sve.cmp ne %all, %flags{place}, %zeros"""
        for place, letter in enumerate(OPERANDS)
    ]
    arguments += [f"%{letter}flags: memref<?x64xi8>" for letter in OPERANDS]
    arguments += ["%bounds: memref<?x2xindex>", f"%out: memref<?x{len(ops)}x64xi8>"]
    lines = "\n".join([*predicates, *(f"{x} = {y}" for x, y in loads.items()), *body])
    return f"""func.func @table({", ".join(arguments)}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %pitch = arith.constant {64 * len(ops)} : index
      %zero = arith.constant 0 : i8
      %one = arith.constant 1 : i8
      %zeros = sve.dup %zero : !sve.vec<i8>
      %ones = sve.dup %one : !sve.vec<i8>
      %all = sve.ptrue b8
      %rows = memref.dim %aflags, %c0 : memref<?x64xi8>
      scf.for %i = %c0 to %rows step %c1 {{
        %at = arith.muli %i, %c64 : index
        %o0 = arith.muli %i, %pitch : index
        %bound0 = memref.load %bounds[%i, %c0] : memref<?x2xindex>
        %bound1 = memref.load %bounds[%i, %c1] : memref<?x2xindex>
        {lines}
      }}
      return
    }}"""


def _edges(dtype):
    if dtype.kind == "i":
        least, most, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        near = (0, 1, 2, 3, -1, -2, 7, 15, -24, bits - 1, bits, 64, 127, -127, 149, -1074, 2047)
        return np.array([least, most, *near]).astype(dtype)
    info, unsigned = np.finfo(dtype), f"u{dtype.itemsize}"
    tiny, least = info.smallest_normal, info.smallest_subnormal
    sizes = np.array([0, np.inf, info.max, least, tiny / 4, 1, 2.5, 2.0**15], dtype)
    others = np.array([tiny - least, tiny, 1 + info.eps, 0.5, np.nan], dtype)
    signalling = (np.array([-np.inf], dtype).view(unsigned) + 5).view(dtype)
    return np.concatenate([sizes, -sizes, others, signalling])


def _random_bits(random, dtype, count):
    return np.frombuffer(random.bytes(count * dtype.itemsize), dtype).copy()


def _columns(random, dtype, count):
    """Pairs of edges in random order; then by turns any bits, modest numbers and cancellations."""
    edges = _edges(dtype)
    pairs = random.permutation(len(edges) ** 2)[:count]
    hard = *np.divmod(pairs, len(edges)), random.integers(len(edges), size=len(pairs))
    columns = [_random_bits(random, dtype, count) for _ in OPERANDS]
    for column in columns:
        scales = 2.0 ** random.integers(0, 7, count) * (dtype.kind == "i" or 0.25)
        modest = np.arange(count) % 3 > 0
        column[modest] = (random.standard_normal(count) * scales).astype(dtype)[modest]
    columns[0][2::3] = -columns[1][2::3] * columns[2][2::3]
    for column, places in zip(columns, hard, strict=True):
        column[: len(places)] = edges[places]
    return columns


@np.errstate(all="ignore")
def inputs(random, rows, op_count):
    arguments = {"out": np.zeros((rows, op_count, 64), np.int8)}
    for table in TABLES:
        dtype = np.dtype(f"{table[0]}{int(table[1:]) // 8}")
        columns = _columns(random, dtype, rows * 64 // dtype.itemsize)
        arguments |= {
            x + table: y.reshape(rows, -1) for x, y in zip(OPERANDS, columns, strict=True)
        }
    for letter in OPERANDS:
        shares = random.choice([1, 1, 1, 1, 1, 0.9, 0.5], (rows, 1))
        shares[-1] = 0
        arguments[f"{letter}flags"] = (random.random((rows, 64)) < shares).astype(np.int8)
    bounds = [-(2**63), -3, 0, 1, 7, 8, 31, 63, 64, 2**61, 2**63 - 2, 2**63 - 1]
    return arguments | {"bounds": random.choice(bounds, (rows, 2))}


def mismatches(ops, got, want):
    """The text of each op whose defined bytes differ, with its first such row. Any NaN will do."""
    found = []
    for number, op in enumerate(ops):
        ours, theirs = (np.ascontiguousarray(x.values[:, number]) for x in (got, want))
        differs = (ours != theirs) & ~want.undefined[:, number]
        if not isinstance(op, sve.PredicateOperation) and op.vector.element in sve.FLOATS:
            dtype = dtype_of(op.vector.element)
            are_nan = np.isnan(ours.view(dtype)) & np.isnan(theirs.view(dtype))
            differs &= ~are_nan.repeat(dtype.itemsize, axis=1)
        if differs.any():
            row, byte = np.argwhere(differs)[0]
            found.append(f"{spelled(op, map(str, op.operand_types))}: row {row}, byte {byte}")
    return found


def printed(module, generic):
    Printer(text := StringIO(), print_generic_format=generic).print_op(module)
    return text.getvalue()


def kernel(arguments, body, results=""):
    """`body` is as `filled_in` takes it. In it, `!f32` is a vector, and `%all` is true."""
    formal, constants, body = filled_in(arguments, body)
    body = re.sub(r"!(u?[fi]\d+)", r"!sve.vec<\1>", body)
    return api.parse_module(
        f"func.func @kernel({formal}) -> ({results}) {{ {constants} %all = sve.ptrue b8\n"
        f"{body}\n{'' if results else 'return'} }}"
    )
