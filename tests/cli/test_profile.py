"""`xasc profile` and `xasc compare`. No test pins a modelled figure."""

import json
import re
import runpy
import sys
from html.parser import HTMLParser
from itertools import groupby, pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import EXAMPLES, ROOT, ops_named
from xasc import api
from xasc.api import comparing_pipelines
from xasc.api.extents import check_extents
from xasc.cli import main
from xasc.cli.plots import x_axis, y_axis
from xasc.cli.profile_page import bank_use, memory_maps
from xasc.cli.source_lines import Sources
from xasc.cli.timeline import chrome_trace, first_view
from xasc.frontend.mlir import entry_function
from xasc.timing.results import Span, Timing

SOFTMAX, MATMUL = str(EXAMPLES / "softmax_tail.mlir"), str(EXAMPLES / "matmul.mlir")
OLD, DEFAULT = "asc-compile{prune=false pack=strips}", "asc-compile"
NO_BARRIERS = "asc-prune-tail,asc-pack-stores,asc-lower-layouts,asc-lower-copies,asc-lower-loops"
HUGE = ["--set", "m=8192", "--set", "n=8192", "--set", "k=8192"]


@pytest.fixture
def call(capsys, tmp_path):
    """Not with `monkeypatch`, so that compiled examples are shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        yield lambda *arguments: (main.main(arguments), *capsys.readouterr())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_text_and_json_agree_and_the_lines_add_up_to_the_pipes(call):
    arguments = "profile", SOFTMAX, "-p", DEFAULT, "--set", "n=200"
    (status, text, err), report = call(*arguments), json.loads(call(*arguments, "--json")[1])
    assert (status, err) == (0, "")
    assert re.match(rf"modelled time: [\d.]+ us, {report['cycles']:,.0f} cycles", text)
    assert text.splitlines()[1] == report["bound"]
    assert report["time_us"] == api.profile(SOFTMAX, DEFAULT, {"n": 200}).timing.time_us
    for pipe, busy_us in report["pipes"].items():
        own = [line["busy_us"] for line in report["lines"] if line["pipe"] == pipe]
        assert sum(own) == pytest.approx(busy_us)
    source = Path(SOFTMAX).read_text().splitlines()
    assert all(each["text"].split() == source[each["line"] - 1].split() for each in report["lines"])
    costliest = next(line for line in report["lines"] if line["pipe"] == "v")
    assert "ascv.exp_sub" in costliest["text"]
    assert costliest["text"] in text


def test_a_huge_product_gives_a_trace_and_a_page(call):
    outputs = "--trace", "t.json", "--html", "r.html", "--json"
    report = json.loads(call("profile", MATMUL, "-p", DEFAULT, *HUGE, *outputs)[1])
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    assert {threads[e["tid"]] for e in slices if e["name"] == "asc.mmad"} == {"m"}
    assert max(e["ts"] + e["dur"] for e in slices) == pytest.approx(report["time_us"], rel=1e-3)
    page = Page("r.html")
    assert {report["bound"], "L1 ", "L0C ", "%a_l1"} <= set(page.texts)
    assert "UB " not in page.texts  # The launch for k = 0 does not run.
    timeline = next(json.loads(text) for text in page.texts if text.startswith('{"cycles"'))
    start, end = timeline["view"]
    shown = [
        timeline["notes"][note]
        for row in timeline["rows"]
        for first, last, note in row["spans"]
        if start < (first + last) / 2 < end
    ]
    assert 20 < len(shown) < 400
    assert not any(note["many"] for note in shown)


def hand_made(*stretches):
    module = api.load(SOFTMAX)
    ops = [ops_named(module, name)[0] for name in ("asc.copy", "scf.for")]
    spans = [Span("vector 0", "mte3", a, b, ops[many], "") for a, b, many in stretches]
    return Timing(max(b for _, b, _ in stretches), 1650, {}, [], "", [], [], 0, 0, spans)


def test_slices_of_a_thread_never_overlap():
    timing = hand_made((0, 100, 0), (50, 150, 0), (100, 100.1, 0), (100.1, 170, 0), (150, 160, 0))
    events = json.loads(chrome_trace(timing, Sources(SOFTMAX)))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    threads = [list(own) for _, own in groupby(slices, lambda event: event["tid"])]
    assert list(map(len, threads)) == [3, 2]
    for before, after in (pair for own in threads for pair in pairwise(own)):
        assert before["ts"] < round(before["ts"] + before["dur"], 3) <= after["ts"]


def test_the_timeline_opens_on_the_longest_stretch_of_instructions():
    singles = [(time, time + 1, 0) for time in (0, 1, 1000, 1001, 1002, 5000)]
    assert first_view(hand_made(*singles, (2, 1000, 1), (1003, 5000, 1))) == (1000, 1003)
    assert first_view(hand_made(*singles)) == (0, 5001)


def test_maps_and_banks_of_the_softmax_step():
    report = api.profile(SOFTMAX, DEFAULT, {"n": 256})
    (maps,) = memory_maps(report.function, report.timing).values()
    assert [(each.name, each.used_bytes) for each in maps] == [("ub", 99_328), ("l1", 32_768)]
    reads, writes = map(sum, zip(*bank_use(report.timing), strict=True))
    # Two passes over S and two vectors of state; P in f16 and three vectors of state.
    assert (reads, writes) == ((2 * 256 + 2) * 8, 256 * 4 + 3 * 8)


@pytest.mark.parametrize(
    "command", [["profile", "--set", "n=9"], ["compare", "-p", OLD, "--sweep", "n=9,10"]]
)
def test_a_users_text_stays_text_and_the_page_needs_no_network(call, command):
    markup = '</script><!--"><img src=x onerror=f()>{{1}}'
    text = re.sub(r"(?m)^(.*asc\.copy.*)$", rf"\1 // {markup} \033[2J", Path(SOFTMAX).read_text())
    Path(name := '"><img>&尾.mlir').write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    oracle = "--oracle", str(EXAMPLES / "softmax_tail.py")
    status, out, _ = call(*command, name, "-p", DEFAULT, *oracle, "--html", "r.html")
    page = Page("r.html")
    assert (status, "\033" in out, "img" in page.tags) == (0, False, False)
    assert not page.attributes & {"src", "href", "onerror"}
    assert name in page.texts
    if command[0] == "profile":
        assert page.tags.count("script") == 2
        shown = [text for text in page.texts if markup in text]
        data = next(json.loads(text) for text in page.texts if text.startswith('{"cycles"'))
        assert shown[0].startswith("asc.copy")
        assert shown[0] in [note["text"] for note in data["notes"]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["profile", "--trace", "t.json", "--html", "no/r.html"], "no/r.html: error: can't write"),
        (["profile", "--trace", "t", "--html", "./t"], "would overwrite the file of --trace"),
        (["profile", "--html", ""], "--html needs a file name"),
        (["profile", "-p", OLD], "give -p once"),
        (["profile", "--set", "n=1..4"], "softmax_"),
        (["compare", "-p", "asc-compile{pack=no}"], "option pack of asc-compile takes one of"),
        (["compare", "-p", "", "--html", "r.html"], "with -p '': "),
        (["compare", "--check", "n=1", "--no-check"], "not allowed with"),
        (["compare", "--set", "n=1", "--sweep", "n=1,2"], "n is both set and swept"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_bad_input_gets_one_error_and_leaves_no_file(call, arguments, words):
    status, out, err = call(*arguments, SOFTMAX, "-p", DEFAULT)
    assert (status, out, err.count("\n"), list(Path().iterdir())) == (2, "", 1, [])
    assert words in err


def test_the_input_is_not_overwritten(call):
    Path("k.mlir").write_text(text := Path(SOFTMAX).read_text())
    assert "--html would overwrite the input" in call("profile", "k.mlir", "--html", "./k.mlir")[2]
    assert Path("k.mlir").read_text() == text


def test_compare_needs_a_pipeline(call):
    assert "-p once for each" in call("compare", SOFTMAX)[2]


def test_a_long_sweep_is_summarised_and_plotted(call):
    arguments = "compare", SOFTMAX, "-p", OLD, "-p", DEFAULT, "--sweep", "n=1..24"
    status, out, _ = call(*arguments, "--check", "n=1,2", "--html", "r.html")
    assert status == 0
    assert "\nchecked: 2 cases (n=1..2), against" in out
    assert "\nNOT checked, only timed: 22 cases (n=3..24)\n" in out
    bands = re.findall(r"(?m)^mean of (\S+) +([\d,.]+) +([\d,.]+) +B$", out)
    assert [band[0] for band in bands] == [*(f"n={n}..{n + 2}" for n in range(1, 24, 3)), "all"]
    cycles = [api.profile(SOFTMAX, DEFAULT, {"n": n}).timing.cycles for n in (4, 5, 6)]
    assert float(bands[1][2]) == pytest.approx(sum(cycles) / 3, abs=0.06)
    assert out.endswith("B fastest in every case\n")
    tags = Page("r.html").tags
    assert (tags.count("svg"), tags.count("polyline"), tags.count("circle")) == (2, 4, 4 * 24)


def test_a_wrong_pipeline_never_wins(call):
    arguments = "compare", SOFTMAX, "-p", NO_BARRIERS, "-p", OLD, "--sweep", "n=5,9"
    unchecked = json.loads(call(*arguments, "--no-check", "--json")[1])
    assert (unchecked["fastest"], unchecked["checked"]) == ([0], [])
    status, out, err = call(*arguments, "--json", "--html", "r.html")
    report = json.loads(out)
    assert (status, report["ok"], report["fastest"]) == (1, False, [1])
    assert [(case["cycles"][0], case["fastest"]) for case in report["cases"]] == [(None, [1])] * 2
    assert "error: A: n=5: " in err
    assert "FAILED at n=5,9" in Page("r.html").texts
    assert re.search(r"(?m)^n=5 +wrong +[\d,.]+ +B$", call(*arguments)[1])
    assert call(*arguments[:4], "--set", "n=5", "--html", "r.html")[0] == 1


def test_huge_sizes_are_timed_and_small_ones_checked(call):
    status, out, _ = call("compare", MATMUL, "-p", DEFAULT, *HUGE)
    assert status == 0
    assert "correct where checked\nchecked: 1 case (the oracle's default sizes)" in out
    assert "NOT checked, only timed: 1 case (m=8192 n=8192 k=8192)" in out
    shapes = "--no-oracle", "--shape", "a=mxk", "--shape", "b=kxn"
    status, _, err = call("compare", MATMUL, "-p", DEFAULT, *HUGE, *shapes)
    assert (status, "give smaller ones with --check" in err) == (2, True)
    report = api.compare(MATMUL, [DEFAULT], {"m": [64], "n": [64], "k": [64, 2**20]})
    assert (report.ok, report.checked) == (True, report.cases[:1])


def test_each_pipeline_is_compiled_once_and_equals_tie():
    compiled = []

    def counted(*arguments):
        compiled.append(arguments)
        return api.compile(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparing_pipelines, "run_passes", counted)
        report = api.compare(SOFTMAX, [DEFAULT, OLD, "asc-compile{pack=split}"], {"n": [3, 40]})
    assert (len(compiled), report.fastest(), report.speed_up(2)) == (3, [0, 2], 1)
    assert report.speed_up(1) < 1


@pytest.mark.parametrize("values", [[0], [5, 5], [0.001, 0.0013], [1, 1e6], [3, 1999]])
def test_an_axis_holds_its_values_and_has_ticks(values):
    for axis in (y_axis(values, True), y_axis(values, False), x_axis(values * 9), x_axis(values)):
        assert all(0 <= place <= 1 for place in axis.places)
        assert 1 <= len(axis.ticks) <= 12


def test_the_readmes_plot_is_of_todays_model(tmp_path):
    """At n = 1 and 256, to within 3% of the height."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["", str(tmp_path), "255"])
        runpy.run_path(str(ROOT / "docs/draw_tail_cycles.py"), run_name="__main__")

    def ends(folder):
        lines = ElementTree.parse(folder / "tail-cycles.svg").iterfind("{*}polyline")
        return [float(e.get("points").split()[at].split(",")[1]) for e in lines for at in (0, -1)]

    assert len(ends(tmp_path)) == 6
    assert ends(ROOT / "docs") == pytest.approx(ends(tmp_path), abs=7), "run draw_tail_cycles.py"


RMS = str(EXAMPLES / "row_rms.h"), "--template-args", "half"
ZERO = "%c0 = arith.constant 0 : index"
AS_IT_STANDS = [["profile"], ["compare", "-p", "", "--no-check"], ["compare", "-p", ""]]


@pytest.mark.parametrize("command", ["profile", "compare"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            [MATMUL, "-p", DEFAULT, "--no-oracle", "--shape", "a=64x32", "--shape", "b=48x64"],
            ":10:3: error: axis 1 of %a has extent 32, and axis 0 of %b has extent 48",
        ),
        (
            [MATMUL, "-p", DEFAULT, "--no-oracle", "--set", "r=8", "--set", "c=9"],
            "as in --shape a=rxc --shape b=rxc",
        ),
        (
            [MATMUL, "-p", DEFAULT, "--no-oracle", "--set", "r=8", "--shape", "a=rx4"],
            "the shape of %b: give it as in --shape b=rxr",
        ),
        ([*RMS, "-p", "", "--set", "rows=600"], "the arrays take 309,600 B, and UB has"),
        (
            [*RMS, "-p", "", "--no-oracle", "--set", "n=-1"],
            "%n holds uint16, which can't represent -1",
        ),
    ],
    ids=["mismatch", "no-shapes", "one-shape", "too-large", "negative"],
)
def test_arguments_that_do_not_suit_the_source_are_refused(call, command, arguments, words):
    status, out, err = call(command, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_shapes_are_followed_through_slices_and_loops():
    source = entry_function(api.load(EXAMPLES / "flash_attention.mlir"))
    shapes = dict.fromkeys("qkv", (1, 2, 300, 64))
    check_extents(source, {}, shapes)
    with pytest.raises(api.InputError, match="leaves axis 2 of %v, whose extent is 299"):
        check_extents(source, {}, shapes | {"v": (1, 2, 299, 64)})


@pytest.mark.parametrize("command", AS_IT_STANDS, ids=" ".join)
@pytest.mark.parametrize("line_end", ["\n", "\r"], ids=["LF", "CR"])
def test_a_deadlock_is_a_wrong_kernel_whatever_ends_the_lines(call, command, line_end):
    lines = "// Stuck.", "func.func @f() {", ZERO, "asc.wait_flag v -> mte3 %c0", "return }"
    Path("k.mlir").write_bytes(line_end.join(lines).encode())
    status, _, err = call(*command, "k.mlir")
    assert (status, err.count("\n")) == (1, 1)
    assert re.match(r"k.mlir:4:1: error: .*\[deadlock\]", err)


@pytest.mark.parametrize("command", AS_IT_STANDS[:2], ids=" ".join)
def test_a_report_says_what_was_timed(call, command):
    given = "--no-oracle", "--arg", "rows=4", "--arg", "n=9", "-D", "A=<b>", "--shape", "x=4x256"
    report = json.loads(call(*command, *RMS, *given, "--json", "--html", "r.html")[1])
    assert (report["settings"]["-D"], report["settings"]["--shape"]) == (["A=<b>"], ["x=4x256"])
    texts = Page("r.html").texts
    assert "--template-args half -D 'A=<b>' --shape x=4x256 --arg rows=4 --arg n=9" in texts
    if command == ["profile"]:
        assert {"UB ", "%x", "2,048", "No map of UB shows ", "%rms"} <= set(texts)
