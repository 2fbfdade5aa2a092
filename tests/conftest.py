import gc

import compile_cache
import pytest
from hypothesis import HealthCheck, settings

from support import LONG_RUN
from xasc.cli.common import collect_garbage_rarely

collect_garbage_rarely()

# XASC_FUZZ=2000 pytest tests/test_generated_*.py makes a long run on fresh programs.
settings.register_profile(
    "xasc",
    max_examples=LONG_RUN or 18,
    derandomize=not LONG_RUN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("xasc")


def pytest_sessionfinish():
    """pytest ends with several collections, each of which would scan all cached modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def compile_each_program_once(request):
    """Not in a test that patches something, which may change what the passes do."""
    with pytest.MonkeyPatch.context() as patch:
        for user in () if "monkeypatch" in request.fixturenames else compile_cache.USERS:
            patch.setattr(user, "run_passes", compile_cache.run_passes_once)
        yield
