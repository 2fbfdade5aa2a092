"""The `main` of `sve-c{main=true}`, which times a kernel on the chip."""

from collections.abc import Sequence
from typing import Literal

from xdsl.dialects.builtin import AnyFloat, bf16

from ...dialects import sve
from ...dialects.memory import element_bytes
from ...dialects.stock import element_of, shape_of
from ...targets.a64fx import A64FX
from ..c_code import identifier
from .c_callers import CallerWriter
from .c_extents import conditions_of
from .c_program import Parameter, Program

_OPTIONS = "[--flop COUNT] [--repeats COUNT]"
_CHAINS = 24
"""Independent multiply-adds, which are enough to fill both pipes."""

_SUPPORT = """\
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
{omp_header}
static double Flop, Repeats = 10, *Times;

static inline void Refuse(const char *what, const char *text)
{{
    fprintf(stderr, "%s%s\\nusage: {usage}\\n", what, text);
    exit(2);
}}

static inline double Real(const char *text)
{{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end) Refuse("not a number: ", text);
    return number;
}}

static inline int64_t Whole(const char *text, int64_t least)
{{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end) Refuse("not a whole number: ", text);
    if (errno || number < least) Refuse("out of range: ", text);
    return number;
}}

// Whether each axis steps over all those with smaller strides, so that no two elements meet.
static inline bool AreApart(int rank, const int64_t *extents, const int64_t *strides)
{{
    for (int axis = 0; axis < rank; ++axis) {{
        double span = 1;
        for (int inner = 0; inner < rank; ++inner) {{
            bool is_within = inner != axis && strides[inner] <= strides[axis] && extents[inner] > 1;
            span += is_within ? (double)(extents[inner] - 1) * (double)strides[inner] : 0;
        }}
        if (extents[axis] > 1 && (double)strides[axis] < span) return false;
    }}
    return true;
}}

static inline void *NewArray(int64_t bytes)
{{
    void *array = new_scratch(bytes);
    if (!array) Refuse("there is no memory for arrays of these sizes", "");
    return array;
}}

// From 0 to 255, and the same on every run.
static inline int Noise(int64_t position)
{{
    return (int)((uint64_t)position * 0x9e3779b97f4a7c15u >> 56);
}}

static double Seconds(void)
{{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}}

#define STEP(x) __asm__ volatile("fmla %0.s, %1/m, %2.s, %2.s" : "+w"(x) : "Upl"(all), "w"(zero));

// Multiply-adds in a second, in one dependent chain or in {chains} independent ones.
static double Rate(bool is_chained)
{{
    double start = Seconds(), count = 0, now;
    for (; (now = Seconds()) < start + 0.05; count += {chains} * 2000) {{
        svfloat32_t zero = svdup_n_f32(0);
        svbool_t all = svptrue_b32();
        svfloat32_t {declarations};
        for (int trip = 0; trip < 2000 && is_chained; ++trip) {{
            {chained}
        }}
        for (int trip = 0; trip < 2000 && !is_chained; ++trip) {{
            {independent}
        }}
    }}
    return count / (now - start);
}}

static int Ascending(const void *a, const void *b)
{{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}}

static void Report(void)
{{
    int count = (int)Repeats;
    qsort(Times + 1, (size_t)count, sizeof *Times, Ascending);
    double best = Times[1], median = (Times[(count + 1) / 2] + Times[count / 2 + 1]) / 2;
    printf("time: best %.6g s, median %.6g s of %d, after one to warm up\\n", best, median, count);
    double giga = Flop * 1e-9;
    if (giga > 0) printf("GFLOP/s: best %.4g, median %.4g\\n", giga / best, giga / median);
    printf("threads: %d\\n", {threads});
    double hertz = {latency} * Rate(true), pipes = Rate(false) / hertz;
    printf("clock: %.2f GHz, assuming {latency} cycles for a multiply-add\\n", hertz * 1e-9);
    printf("multiply-adds per cycle: %.2f; the chip can do {pipes}, and in eco mode 1\\n", pipes);
    printf("Eco mode is Fugaku's default and halves the peak; ask for freq=2000,eco_state=0.\\n");
}}

static void ReadOptions(int argc, char **argv, int first)
{{
    if (argc < first || (argc - first) % 2) Refuse("wrong number of arguments", "");
    for (int each = first; each < argc; each += 2) {{
        if (!strcmp(argv[each], "--flop")) Flop = Real(argv[each + 1]);
        else if (!strcmp(argv[each], "--repeats")) Repeats = (double)Whole(argv[each + 1], 1);
        else Refuse("unknown option: ", argv[each]);
    }}
    if (Repeats > 1e6) Refuse("at most a million repeats", "");
    Times = NewArray(8 * ((int64_t)Repeats + 1));
}}"""


def _in_rows(items: list[str], separator: str, length: int = 8) -> str:
    rows = (separator.join(items[at : at + length]) for at in range(0, len(items), length))
    return f"{separator.rstrip()}\n            ".join(rows)


def _name(each: Parameter) -> str:
    return identifier(each.name)


class _TimingWriter(CallerWriter):
    def _read(self, each: Parameter, position: int) -> str:
        text, type_ = f"argv[{position}]", each.value.type
        if each.is_of_axis:
            return f"Whole({text}, 0)"
        if type_ == bf16:
            return f"to_bf16(round_to_odd(Real({text})))"
        return f"Real({text})" if isinstance(type_, AnyFloat) else f"Whole({text}, INT64_MIN)"

    def _fill(self, each: Parameter) -> None:
        """Floats are in [-1, 1) and never subnormal, which would stall. Others are 0 or 1."""
        element, position = element_of(each.value), self.variables.new("i")
        noise = f"Noise({position})"
        is_float = isinstance(element, AnyFloat) and element.bitwidth > 8
        value = f"{noise} / 128.0f - 1" if is_float else f"{noise} % 2"
        count = self.subscript(self.program.sizes_bytes[each.value], element_bytes(each.value))
        head = f"for (int64_t {position} = 0; {position} < {count[1:-1] or 0}; ++{position})"
        with self.braces(head) as loop:
            value = f"to_bf16({value})" if element == bf16 else value
            self.line(f"{self.given[each]}[{position}] = {value};")
        # A page lies in the memory of the core that touches it first.
        loop.above += ["#pragma omp parallel for"] * self.program.has_threads

    def _require(self, holds: str, what: str, shown: list[Parameter]) -> None:
        values = ", ".join(f"{_name(each)} is %lld" for each in shown)
        numbers = "".join(f", (long long){self.given[each]}" for each in shown)
        with self.braces(f"if (!{holds})"):
            self.line(f'fprintf(stderr, "{values}{", but " * bool(shown)}"{numbers});')
            self.line(f'Refuse("the kernel needs {what}", "");')

    def _check_sizes(self) -> None:
        named = conditions_of(self.program, _name)
        in_c = conditions_of(self.program, self.given.__getitem__)
        for condition, own in zip(named, in_c, strict=True):
            self._require(f"({own.text})", condition.text, condition.parameters)
        for buffer in (each for each in self.buffers if shape_of(each.value)):
            if (layout := sve.open_layout(buffer.value)) is not None:
                rank = len(shape := shape_of(buffer.value))
                extents = self._list("extent", buffer, shape)
                strides = self._list("stride", buffer, layout.get_strides())
                self._require(
                    f"AreApart({rank}, {extents}, {strides})",
                    f"strides that keep the elements of {_name(buffer)} apart",
                    [each for each in self.numbers if each.value is buffer.value],
                )

    def _list(
        self, kind: Literal["extent", "stride"], buffer: Parameter, static: Sequence[int | None]
    ) -> str:
        own = (Parameter(kind, buffer.value, axis) for axis in range(len(static)))
        numbers = (self.given.get(each, str(static[each.number])) for each in own)
        return f"(int64_t[]){{{', '.join(numbers)}}}"

    def write(self) -> str:
        self.line(f"ReadOptions(argc, argv, {1 + len(self.numbers)});")
        for position, each in enumerate(self.numbers, 1):
            self.take(each, self._read(each, position))
        self._check_sizes()
        self.compute_sizes()
        for each in (*self.buffers, *self.results):
            self.take(each, f"NewArray({self.size_bytes(each)})")
        changed = [each for each in self.buffers if each.value in self.program.written]
        for each in (each for each in self.buffers if each not in changed):
            self._fill(each)
        run = self.variables.new("run")
        with self.braces(f"for (int {run} = 0; {run} <= Repeats; ++{run})"):
            for each in changed:
                self._fill(each)
            start = self.declare("double", "start", "Seconds()")
            status = self.declare("int", "status", self.call())
            self.line(f"Times[{run}] = Seconds() - {start};")
            for each in (*changed, *self.results):  # Or else GCC might drop the work.
                self.line(f'__asm__ volatile("" : : "r"({self.given[each]}) : "memory");')
            with self.braces(f"if ({status} != 0)"):
                self.line(f'fprintf(stderr, "{self.program.name} returned %d\\n", {status});')
                self.line("return 1;")
        self.line("Report();")
        return self.finish("int main(int argc, char **argv)")


def timing_main(program: Program) -> tuple[str, str]:
    """The C, and how to run it."""
    writer = _TimingWriter(program)
    usage = " ".join([f"./{program.name}", *map(_name, writer.numbers), _OPTIONS])
    sums = [f"s{each}" for each in range(_CHAINS)]
    support = _SUPPORT.format(
        usage=usage,
        omp_header="#include <omp.h>\n" * program.has_threads,
        threads="omp_get_max_threads()" if program.has_threads else 1,
        latency=A64FX.multiply_add_cycles,
        pipes=A64FX.vector_pipes,
        chains=_CHAINS,
        declarations=_in_rows([f"{each} = zero" for each in sums], ", ", 6),
        chained=_in_rows([f"STEP({sums[0]})"] * _CHAINS, " "),
        independent=_in_rows([f"STEP({each})" for each in sums], " "),
    )
    return f"{support}\n\n{writer.write()}", usage
