import os

from hypothesis import HealthCheck, settings

# XASC_FUZZ=2000 pytest tests/test_generated_*.py makes a long run on fresh programs.
long_run = int(os.environ.get("XASC_FUZZ", "0"))
settings.register_profile(
    "xasc",
    max_examples=long_run or 21,
    derandomize=not long_run,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("xasc")
