"""Passes from outside xasc, as docs/extending.md describes them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import EXAMPLES, executions
from xasc import api
from xasc.api.compiling import PassError, parse_passes
from xasc.api.plugins import with_plugins

PLUGIN = EXAMPLES / "plugin" / "reciprocals.py"
HEAD = "from xdsl.passes import ModulePass\nfrom dataclasses import dataclass\n"


def test_the_example_divides_once_a_row():
    pipeline = parse_passes("my-compile{cores=1}", with_plugins([PLUGIN]))
    (case,) = api.check(EXAMPLES / "row_softmax.mlir", pipeline, {"n": [640], "rows": [3]}).cases
    assert (case.ok, executions(case, "ascv.div")) == (True, 3)


def test_the_example_works_as_a_package(tmp_path):
    shutil.copytree(PLUGIN.parent, tmp_path / "source")
    install = "-m pip install -q --no-deps --no-build-isolation --target site ./source"
    subprocess.run([sys.executable, *install.split()], cwd=tmp_path, check=True)
    command = [Path(sys.executable).with_name("xasc-opt"), "-p", "my-compile", "--print-pipeline"]
    found = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, capture_output=True
    )
    assert b"asc-vectorize{depth=2},my-reciprocals{limit=8}," in found.stdout, found.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\n", "p.py: error: it defines no ModulePass"),
        ("x = 1\ny = 1 / 0\n", "p.py:2:1: error: ZeroDivisionError"),
        ("def f(:\n", "p.py:1:1: error: SyntaxError"),
        (HEAD + "class P(ModulePass):\n  name = 'cse'\n", "there is a pass cse already"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (path := tmp_path / "p.py").write_text(text)
    with pytest.raises(api.InputError, match=message):
        with_plugins([path])


def test_a_pass_that_fails_is_named_with_its_line(tmp_path):
    body = "@dataclass(frozen=True)\nclass P(ModulePass):\n  name = 'p'\n  k: int = 1\n"
    (path := tmp_path / "p.py").write_text(HEAD + body + "  def apply(self, ctx, op): [][self.k]\n")
    with pytest.raises(PassError, match=r"p failed at .*p.py:7: IndexError"):
        api.compile(EXAMPLES / "gelu.mlir", parse_passes("p{k=2}", with_plugins([path])))
