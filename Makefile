PYTHON ?= python3
BIN := .venv/bin
EXTRAS := test

# Each of the tests' many processes would compile its imports anew, and start idle threads.
unexport PYTHONDONTWRITEBYTECODE
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: demo test lit pytest lint bench clean golden

demo: .venv/installed
	@$(BIN)/python examples/demo.py

test: lit pytest

lit: .venv/installed
	$(BIN)/lit -sv tests

# With worksteal, neighbouring tests run in one process and share what they compile.
pytest: .venv/installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright

golden: .venv/installed
	for file in examples/ascendc/*.asc; do \
	  $(BIN)/xasc-opt examples/$$(basename $$file .asc).mlir -p asc-compile -t 'ascendc{main=true}' -o $$file; \
	done
	for file in examples/ascendc/a2/*.asc; do \
	  $(BIN)/xasc-opt examples/$$(basename $$file .asc).mlir -p 'asc-compile{chip=ascend910b}' -t 'ascendc{main=true}' -o $$file; \
	done
	$(BIN)/xasc-opt examples/matmul.mlir -p sve-compile -t sve-c -o examples/a64fx/matmul.c

bench: .venv/installed
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/native.py
	$(BIN)/python benchmarks/production.py
	$(BIN)/python benchmarks/profile_speed.py
	$(BIN)/python benchmarks/compile_time.py
	$(BIN)/python benchmarks/instructions.py
	for part in gemm attention math vectors; do $(BIN)/python benchmarks/a64fx_$$part.py || exit; done

# Python compiles what is imported, which is a small part of what is installed.
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("xasc needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[$(EXTRAS)]'
	@touch $@

.venv/installed-lint: .venv/installed
	$(if $(findstring lint,$(EXTRAS)),,$(INSTALL) '.[lint]')
	@touch $@

clean:
	rm -rf .venv build dist *.egg-info
