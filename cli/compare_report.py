"""A comparison as text, as JSON and as a page."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..api.comparing_pipelines import CompareReport, Contender
from ..api.inputs import Params
from ..timing.sve_results import BLOCKING_CAVEAT, MOST_DOUBT, SveTiming
from .figures import counted, figure, share, table
from .plots import COLOURS, Plot, Series
from .render import against_text, case_label, case_list, finding_json, params_json
from .source_lines import printable

_ROWS_IN_FULL = 16
_BANDS = 8
_MOST_PLOTS = 12
_MOST_ROWS_ON_A_PAGE = 2048


def letter(position: int) -> str:
    return chr(ord("A") + position) if position < 26 else f"P{position + 1}"


def _letters(positions: list[int]) -> str:
    return " = ".join(map(letter, positions))


@dataclass(frozen=True)
class Comparison:
    """What the text and the page both say."""

    report: CompareReport

    @property
    def in_cycles(self) -> bool:
        """A step of a kernel is measured in cycles, and a kernel in microseconds."""
        return not any(t.gm_bytes for each in self.report.contenders for t in each.timings)

    @property
    def unit(self) -> str:
        return "cycles" if self.in_cycles else "us"

    def times(self) -> dict[int, list[float]]:
        in_cycles = self.in_cycles
        return {
            at: [timing.cycles if in_cycles else timing.time_us for timing in each.timings]
            for at, each in self.report.timed.items()
        }

    def swept(self) -> dict[str, list[Any]]:
        """The parameters that take more than one value."""
        cases = self.report.cases
        values = {name: list(dict.fromkeys(case[name] for case in cases)) for name in cases[0]}
        return {name: own for name, own in values.items() if len(own) > 1}

    def _varying(self, params: Params, swept: dict[str, list[Any]]) -> Params:
        return {name: params[name] for name in swept} or params

    def _unchecked(self) -> list[Params]:
        checked = set(map(case_label, self.report.checked))
        return [case for case in self.report.cases if case_label(case) not in checked]

    def verdict(self, contender: Contender) -> str:
        if contender.check is None:
            return "not checked"
        if not (failed := [case.params for case in contender.check.cases if not case.ok]):
            verdict = "only sanitized" if contender.check.reference == "none" else "correct"
            return f"{verdict} where checked" if self._unchecked() else verdict
        return f"FAILED at {case_list(failed)}" if failed[0] else "FAILED"

    def caveats(self) -> list[str]:
        """Of the model of the A64FX."""
        doubts = {
            at: max(own)
            for at, each in self.report.timed.items()
            if (own := [timing.doubt for timing in each.timings if isinstance(timing, SveTiming)])
        }
        return [BLOCKING_CAVEAT] * bool(doubts) + [
            f"NOT certain: can't tell how often {share(doubt)} of the code of {letter(at)} runs"
            for at, doubt in doubts.items()
            if doubt > MOST_DOUBT
        ]

    def coverage(self) -> list[str]:
        """What was checked, what was only timed, and what the times leave out."""
        return [*self._checks(), *self.caveats()]

    def _checks(self) -> list[str]:
        report = self.report
        checks = [each.check for each in report.contenders if each.check is not None]
        if not report.checked:
            return ["NOT checked: every case was only timed"]
        against = against_text(min(checks, key=lambda check: check.reference == "none"))
        swept = self.swept()
        if not (left := [self._varying(case, swept) for case in self._unchecked()]):
            return [f"checked: {counted(len(report.checked), 'case')}, {against}"]
        which = case_list(report.checked) or "the oracle's default sizes"
        return [
            f"checked: {counted(len(report.checked), 'case')} ({which}), {against}",
            f"NOT checked, only timed: {counted(len(left), 'case')} ({case_list(left)})",
        ]

    def groups(self, most_rows: int) -> list[tuple[str, list[int]]]:
        """Each case, or if they are too many, bands of the first swept parameter."""
        cases, swept = self.report.cases, self.swept()
        if len(cases) <= most_rows or not swept:
            labels = (case_label(self._varying(case, swept)) or "the one case" for case in cases)
            return [(label, [at]) for at, label in enumerate(labels)][:most_rows]
        (name, values), *others = swept.items()
        width, bands = -(-len(values) // _BANDS), defaultdict[int, list[int]](list)
        band_of = {value: at // width for at, value in enumerate(values)}
        for at, case in enumerate(cases):
            bands[band_of[case[name]]].append(at)
        rest = "".join(f", all {other}" for other, _ in others)

        def label(band: int) -> str:
            first, *more = values[band * width : (band + 1) * width]
            return f"mean of {name}={first}{f'..{more[-1]}' if more else ''}{rest}"

        return [(label(band), own) for band, own in bands.items()]

    def rows(self, most_rows: int = _ROWS_IN_FULL) -> list[tuple[str, dict[int, float], list[int]]]:
        """A label, the mean time of each right pipeline, and which are fastest."""
        times, groups = self.times(), self.groups(most_rows)
        if len(groups) > 1:
            groups.append(("mean of all", list(range(len(self.report.cases)))))
        return [
            (
                label,
                {at: fmean(own[case] for case in cases) for at, own in times.items()},
                self.report.fastest(cases),
            )
            for label, cases in groups
        ]

    def standings(self) -> list[str]:
        """Who wins where, and by how much."""
        report, swept = self.report, self.swept()
        if len(timed := list(report.timed)) < 2:
            return []
        lines: list[str] = []
        for at in timed[1:]:
            line = f"speed-up of {letter(at)} over {letter(timed[0])}: {report.speed_up(at):.3f}"
            if len(ratios := report.speed_ups(at)) > 1:
                line += f" (geometric mean; from {min(ratios):.3f} to {max(ratios):.3f})"
            lines.append(line)
        wins = defaultdict[str, list[Params]](list)
        for at, case in enumerate(report.cases if swept else ()):
            wins[_letters(report.fastest([at]))].append(self._varying(case, swept))
        for who, cases in sorted(wins.items(), key=lambda item: -len(item[1])):
            some = f"{counted(len(cases), 'case')}: {case_list(cases)}"
            lines.append(f"{who} fastest in {some if len(wins) > 1 else 'every case'}")
        return lines

    def plots(self) -> tuple[list[Plot], int]:
        """Along the parameter with most values, by setting of the others; how many are cut."""
        report, swept, times = self.report, self.swept(), self.times()
        if not swept or not times:
            return [], 0
        along = max(swept, key=lambda name: len(swept[name]))
        slices = defaultdict[str, list[int]](list)
        for at, case in enumerate(report.cases):
            slices[case_label({name: case[name] for name in swept if name != along})].append(at)
        kinds = [(f"Modelled time, {self.unit.replace('us', 'µs')}", times, True)]
        if len(times) > 1:
            ratios = {at: report.speed_ups(at) for at in times}
            kinds.append((f"Speed-up over {letter(min(times))}", ratios, False))
        plots = [
            Plot(
                f"{title} ({others})" if others else title,
                along,
                [report.cases[at][along] for at in cases],
                [
                    Series(self.name(at), at, [own[case] for case in cases])
                    for at, own in values.items()
                ],
                from_zero,
            )
            for others, cases in list(slices.items())[:_MOST_PLOTS]
            for title, values, from_zero in kinds
        ]
        return plots, max(len(slices) - _MOST_PLOTS, 0)

    def pipeline(self, position: int) -> str:
        return printable(self.report.contenders[position].pipeline) or "(the file as it stands)"

    def name(self, position: int) -> str:
        return f"{letter(position)}: {self.pipeline(position)}"


def compare_text(report: CompareReport) -> str:
    view, positions = Comparison(report), range(len(report.contenders))
    legend = [[view.name(at), view.verdict(each)] for at, each in enumerate(report.contenders)]
    lines = [*table(legend, "<<"), *view.coverage()]
    if report.timed:
        rows = [
            [
                label,
                *(figure(times[at]) if at in times else "wrong" for at in positions),
                _letters(best),
            ]
            for label, times, best in view.rows()
        ]
        header = [f"modelled {view.unit}", *map(letter, positions), "fastest"]
        lines += ["", *table([header, *rows], f"<{'>' * len(positions)}<")]
    if standings := view.standings():
        lines += ["", *standings]
    return "\n".join(lines)


def _contender_json(report: CompareReport, position: int) -> dict[str, Any]:
    each = report.contenders[position]
    return {
        "pipeline": each.pipeline,
        "ok": each.ok,
        "reference": each.check and each.check.reference,
        "mean_time_us": fmean(timing.time_us for timing in each.timings) if each.ok else None,
        "mean_cycles": fmean(timing.cycles for timing in each.timings) if each.ok else None,
        "speed_up": report.speed_up(position) if each.ok else None,
        "failures": [
            {"params": params_json(case.params), "findings": list(map(finding_json, case.findings))}
            for case in (each.check.cases if each.check else ())
            if not case.ok
        ],
    }


def compare_json(report: CompareReport) -> dict[str, Any]:
    checked, contenders = set(map(case_label, report.checked)), report.contenders
    return {
        "modelled": True,
        "ok": report.ok,
        "fastest": report.fastest(),
        "pipelines": [_contender_json(report, at) for at in range(len(contenders))],
        "checked": list(map(params_json, report.checked)),
        "cases": [
            {
                "params": params_json(params),
                "checked": case_label(params) in checked,
                "time_us": [each.timings[at].time_us if each.ok else None for each in contenders],
                "cycles": [each.timings[at].cycles if each.ok else None for each in contenders],
                "bound": [each.timings[at].bound if each.ok else None for each in contenders],
                "fastest": report.fastest([at]),
            }
            for at, params in enumerate(report.cases)
        ],
    }


def compare_page(report: CompareReport, file: str, settings: str = "") -> bytes:
    from .pages import page

    view = Comparison(report)
    swept = view.swept()
    is_summarised = _ROWS_IN_FULL < len(report.cases) <= _MOST_ROWS_ON_A_PAGE
    return page(
        "compare.html",
        file=file,
        settings=settings,
        fixed=case_label({k: v for k, v in report.cases[0].items() if k not in swept}),
        last_case=case_label(report.cases[-1]),
        report=report,
        view=view,
        every_row=view.rows(_MOST_ROWS_ON_A_PAGE) if is_summarised else [],
        letter=letter,
        colours=COLOURS,
    )
