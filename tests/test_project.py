"""The project as a whole: its layers, its package and its manual."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import warm_tools

from support import EXAMPLES, ROOT

TOOLS = Path(sys.executable).parent
LAYERS = [
    "targets",
    "dialects",
    "analysis",
    "passes",
    "lowering",
    "frontend",
    "interpreter",
    "timing",
    "api",
    "cli",
]


def shell(command, folder, tools=TOOLS):
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it(layer):
    for path in (ROOT / layer).rglob("*.py"):
        to_root = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == to_root:
                target = (node.module or node.names[0].name).split(".")[0]
                assert LAYERS.index(target) < LAYERS.index(layer), f"{path} imports {target}"


def test_xasc_opt_starts_without_numpy_or_isl():
    script = "import sys, xasc.cli.opt; print({'numpy', 'islpy'} & sys.modules.keys())"
    assert shell(f'python -c "{script}"', ROOT).stdout == "set()\n"


def test_the_wheel_works_outside_the_checkout(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    shutil.copytree(EXAMPLES, tmp_path / "kernels")
    built = shell(
        "pip wheel -q --no-deps --no-build-isolation ./source && rm -r source && "
        "python -m venv --without-pip venv"
        " && pip --python venv/bin/python install -q --no-deps xasc-*.whl",
        tmp_path,
    )
    assert built.returncode == 0, built.stdout
    # The dependencies come from this environment. A path file does not bring its editable xasc.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    used = shell(
        "python -c 'import xasc.api; print(xasc.api.__file__)'"
        " && xasc check kernels/softmax_tail.mlir -p asc-compile --sweep n=1..4"
        " && xasc profile kernels/softmax_tail.mlir -p asc-compile --html report.html"
        " && python -m xdsl.tools.xdsl_opt kernels/column_min.mlir -p asc-compile",
        tmp_path,
        venv / "bin",
    )
    assert used.returncode == 0, used.stdout
    assert used.stdout.startswith(str(packages))
    assert "ok: 4 cases" in used.stdout
    assert "ascv.loop" in used.stdout


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{p.name}" for p in sorted((ROOT / "docs").glob("*.md")))]
)
def test_the_manual_shows_what_its_commands_print(page, tmp_path):
    """Runs each `console` block, after saving each block that names a file on its first line.

    A line of `...` in the output stands for any lines.
    """
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    # The README's commands start as a user's do.
    tools = TOOLS if page == "README.md" else f"{warm_tools.folder()}{os.pathsep}{TOOLS}"
    text = (ROOT / page).read_text()
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert ((ROOT / page).parent / link).exists(), link
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if named := re.match(r"(?://|#) (\w+\.(?:mlir|py|h))\n", block):
            (tmp_path / named[1]).write_text(block)
        for step in block.split("$ ")[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            result = shell(command, tmp_path, tools)
            pattern = "".join(
                "(?:.*\n)*?" if line.strip() == "..." else re.escape(line) + "\n" for line in shown
            )
            assert re.fullmatch(pattern, result.stdout), f"{command}\n{result.stdout}"
            assert result.returncode == (1 if "FAILED" in result.stdout else 0)


def test_the_pictures_are_of_todays_layouts(tmp_path):
    assert shell(f"python docs/draw_layouts.py {tmp_path}", ROOT).returncode == 0
    drawn = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert drawn == {path.name: path.read_text() for path in (ROOT / "docs").glob("layout-*.svg")}
