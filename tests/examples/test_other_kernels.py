import pytest

from support import checked_example, compiled_example, executions, failures, telling_widths
from xasc import api


@pytest.mark.parametrize(
    ("name", "width", "loads_per_column"),
    [("column_sum_of_squares", 192, 1), ("column_min", 100, 1), ("log_sum_exp", 160, 4)],
)
@pytest.mark.parametrize("pipeline", ["asc-compile", "asc-compile{pack=groups}"])
def test_work_follows_the_width(name, width, loads_per_column, pipeline):
    report = checked_example(name, pipeline, telling_widths(width))
    assert failures(report) == []
    for case in report.cases:
        rounded = -(-case.params["n"] // 4) * 4
        assert executions(case, "ascv.load_align") == loads_per_column * rounded
        assert case.statistics.software_loops == 0
    assert api.lint(compiled_example(name, pipeline).module).findings == []
