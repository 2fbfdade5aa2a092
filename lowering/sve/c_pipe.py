"""The `main` of the qemu engine, which takes a case on stdin and answers on stdout.

Both are blocks, each of which is a count of bytes in 64 bits and then those bytes.

    in:   a byte to fill results with; the scalars and extents; the buffers
    out:  the status; the buffers; for each result its dynamic extents, and then its bytes
"""

from .c_callers import CallerWriter
from .c_program import Program

CRASHED, TOO_LARGE = 70, 71
"""Exit statuses. With the first, stdout has the signal, the nearest array and the byte in it."""

_SUPPORT = """\
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {{ GUARD_BYTES = 1 << 20 }};
static struct {{ char *start; int64_t bytes; }} Arrays[{arrays}];
static int ArrayCount;

// It ends where pages begin that nothing may touch.
static void *Guarded(int64_t bytes)
{{
    if (bytes > {most_bytes}) _exit({too_large});
    bytes = bytes < 0 ? 0 : bytes;
    size_t page = (size_t)getpagesize(), room = ((size_t)bytes + page - 1) / page * page;
    char *all = mmap(NULL, room + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED) abort();
    if (room && mprotect(all + GUARD_BYTES, room, PROT_READ | PROT_WRITE)) abort();
    Arrays[ArrayCount].bytes = bytes;
    return Arrays[ArrayCount++].start = all + GUARD_BYTES + room - bytes;
}}

static void *Receive(void)
{{
    int64_t bytes;
    if (fread(&bytes, sizeof bytes, 1, stdin) != 1) abort();
    void *data = Guarded(bytes);
    if (fread(data, 1, (size_t)bytes, stdin) != (size_t)bytes) abort();
    return data;
}}

static inline void *Blank(int64_t bytes)
{{
    return memset(Guarded(bytes), *Arrays[0].start, bytes < 0 ? 0 : (size_t)bytes);
}}

static void Send(const void *data, int64_t bytes)
{{
    fwrite(&bytes, sizeof bytes, 1, stdout);
    fwrite(data, 1, (size_t)bytes, stdout);
}}

static inline void SendArray(int number)
{{
    Send(Arrays[number].start, Arrays[number].bytes);
}}

static void Crash(int number, siginfo_t *info, void *context)
{{
    int64_t report[] = {{number, -1, 0}}, address = (intptr_t)info->si_addr & ((1LL << 56) - 1);
    for (int each = 0; each < ArrayCount; ++each) {{
        int64_t byte = address - (intptr_t)Arrays[each].start;
        if (byte >= -GUARD_BYTES && byte < Arrays[each].bytes + GUARD_BYTES) {{
            report[1] = each, report[2] = byte;
        }}
    }}
    (void)context, (void)!write(STDOUT_FILENO, report, sizeof report);
    _exit({crashed});
}}

static void Start(void)
{{
    struct sigaction action = {{.sa_sigaction = Crash, .sa_flags = SA_SIGINFO}};
    int signals[] = {{SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGABRT}};
    for (int each = 0; each < 5; ++each) sigaction(signals[each], &action, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    mallopt(M_PERTURB, 256);  // Scratch from the heap starts as NaN.
    Receive();
}}"""


def piped_main(program: Program, most_bytes: int) -> str:
    writer = CallerWriter(program)
    writer.line("Start();")
    for each in writer.numbers:
        writer.take(each, f"*({writer.type_of(each)} *)Receive()")
    for each in writer.buffers:
        writer.take(each, "Receive()")
    writer.compute_sizes()
    for each in writer.results:
        writer.take(each, f"Blank({writer.size_bytes(each)})")
    writer.line(f"Send(&(int64_t){{{writer.call()}}}, 8);")
    for number, each in enumerate([*writer.buffers, *writer.results], 1 + len(writer.numbers)):
        if each.kind == "result":
            extents = [x.text for x in writer.dynamic_extents(each)]
            writer.line(f"Send((int64_t[]){{{', '.join(extents) or 0}}}, {8 * len(extents)});")
        writer.line(f"SendArray({number});")
    support = _SUPPORT.format(
        arrays=1 + len(program.parameters),
        most_bytes=most_bytes,
        crashed=CRASHED,
        too_large=TOO_LARGE,
    )
    return f"{support}\n\n{writer.finish('int main(void)')}"
