"""Runs a kernel's assembly under QEMU with a counter before each instruction."""

import subprocess
from collections import Counter

from xasc.dialects.memory import is_buffer
from xasc.lowering.sve.c_target import Unit
from xasc.lowering.sve.toolchain import GCC, emulator_command

_COUNT = """stp x0, x1, [sp, -16]!
adrp x0, counts + {0}
ldr x1, [x0, :lo12:counts + {0}]
add x1, x1, 1
str x1, [x0, :lo12:counts + {0}]
ldp x0, x1, [sp], 16"""


def modelled_counts(workload):
    counts = Counter()
    for block, runs in workload.flow.runs.items():
        for each in block.code:
            counts[str(each).strip()] += runs
    return counts


def _arguments(workload):
    function, given = workload.model.function, workload.runs.given
    unit = Unit(function.parent_op(), function.sym_name.data)
    for each in unit.programs[0].parameters:
        own = function.args[each.value.index] if each.kind != "result" else None
        if each.kind == "result" or (each.kind == "buffer" and is_buffer(own)):
            yield "void *", "calloc(1, 1 << 24)"
        elif each.kind == "extent":
            yield "long", str(given.shapes[own][each.number])
        else:
            yield "float" if str(own.type) == "f32" else "long", str(given.values.get(own, 1))


def emulated_counts(workload, folder):
    """By the text of the instruction, on arrays of zeros."""
    name, texts, lines = workload.model.statements.function_name, [], []
    for line in workload.model.assembly.splitlines():
        text = " ".join(line.partition("//")[0].split())
        if line.startswith("\t") and text and not text.startswith("."):
            if not lines[-1].startswith("\tmovprfx"):
                lines.append(_COUNT.format(8 * len(texts)))
                texts.append([])
            texts[-1].append(text)
        if text.startswith(("tbz ", "tbnz ")):  # Its reach is too short for the longer code.
            test, _, target = text.rpartition(" ")
            lines.append(f"{test} 1f\nb 2f\n1: b {target}\n2:")
        elif not text.startswith(".loc "):
            lines.append(line)
    code = "\n".join(lines).partition("\t.section\t.debug_info")[0]
    types, values = zip(*_arguments(workload), strict=True)
    (folder / "kernel.s").write_text(code + "\n")
    (folder / "main.c").write_text(f"""#include <stdio.h>
#include <stdlib.h>
long counts[{len(texts)}];
int {name}({", ".join(types)});
int main(void) {{
  int status = {name}({", ".join(values)});
  for (int i = 0; i < {len(texts)}; i++) printf("%ld\\n", counts[i]);
  return status;
}}""")
    build = [GCC, "-static", "main.c", "kernel.s", "-o", "kernel", "-lm"]
    subprocess.run(build, cwd=folder, check=True)
    counts, printed = Counter(), subprocess.check_output(emulator_command(folder / "kernel"))
    for own, count in zip(texts, printed.split(), strict=True):
        for text in own:
            counts[text] += int(count)
    return counts


def error_of(workload, folder):
    """The instructions that the model misplaces, as a share of all that run."""
    modelled, emulated = modelled_counts(workload), emulated_counts(workload, folder)
    return sum(abs(modelled[x] - emulated[x]) for x in {*modelled, *emulated}) / emulated.total()
