import pytest

from xasc.frontend.ascendc import import_function


@pytest.fixture
def imported(tmp_path):
    """Import from C++ text, which is saved as `f.h`."""

    def load(text, *arguments, **options):
        (tmp_path / "f.h").write_text(text)
        return import_function(tmp_path / "f.h", *arguments, **options)

    return load
