"""Hand-written loops of `sve` ops, for the tests of lint and of the model."""

VEC = "!sve.vec<f32>"


def function(body, arguments=""):
    """It takes the buffers %a, %b and %c and the count %n."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4, 16, 64))
    return f"""func.func @f(%a: memref<65536xf32>, %b: memref<65536xf32>, %c: memref<65536xf32>, \
%n: index{arguments}) {{
{constants}
%all = sve.ptrue b32
%nought = arith.constant 0.0 : f32
%zero = sve.dup %nought : {VEC}
{body}
return
}}"""


def offset(name, counter, stride, past):
    return f"""%{name}_stride = arith.constant {stride} : index
%{name}_past = arith.constant {past} : index
%{name}_start = arith.muli {counter}, %{name}_stride : index
%{name} = arith.addi %{name}_start, %{name}_past : index"""


def tile(rows, vectors, trips="%n", widens=False, predicate="%all", place="%c0"):
    """A microkernel of `rows` broadcasts by `vectors` loads, whose sums are then stored."""
    sums = [(i, j) for i in range(rows) for j in range(vectors)]
    types, lines = ", ".join([VEC] * len(sums)), []
    carried = ", ".join(f"%s{i}_{j} = %zero" for i, j in sums)
    results = ", ".join(f"%r{i}_{j}" for i, j in sums)
    lines.append(
        f"{results} = scf.for %k = %c0 to {trips} step %c1 iter_args({carried}) -> ({types}) {{"
    )
    for j in range(vectors):
        lines.append(offset(f"at_b{j}", "%k", 64 * vectors, 64 * j))
        load = f"sve.ld1 {predicate}, %b + %at_b{j}"
        if widens:
            lines.append(f"%h{j} = {load} : !sve.vec<f16>\n%y{j} = sve.cvt %all, %h{j} : {VEC}")
        else:
            lines.append(f"%y{j} = {load} : {VEC}")
    for i in range(rows):
        lines += [
            offset(f"at_a{i}", "%k", 4 * rows, 4 * i),
            f"%x{i} = sve.ld1r %a + %at_a{i} : {VEC}",
        ]
        lines += [
            f"%t{i}_{j} = sve.mla %all, %s{i}_{j}, %x{i}, %y{j} : {VEC}" for j in range(vectors)
        ]
    lines.append(f"scf.yield {', '.join(f'%t{i}_{j}' for i, j in sums)} : {types}\n}}")
    for at, (i, j) in enumerate(sums):
        lines += [
            offset(f"at_c{at}", place, 64, 64 * at),
            f"sve.st1 %all, %c + %at_c{at}, %r{i}_{j}",
        ]
    return "\n".join(lines)
