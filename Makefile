PYTHON ?= python3
BIN := .venv/bin

.PHONY: run full test bench lab pins

run: .venv/installed  ## every notebook, quick profile, into runs/quick/
	$(BIN)/xai-compendium run --profile quick

full: .venv/installed  ## regenerate notebooks/ and figures/
	$(BIN)/xai-compendium run --profile full

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

bench: .venv/installed  ## measure us and the peers, into docs/performance.md
	$(BIN)/pip install --quiet --constraint pins.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks

lab: .venv/installed
	$(BIN)/jupyter lab notebooks

pins:  ## record the versions now in .venv
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > pins.txt

.venv/installed: pyproject.toml pins.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint pins.txt --editable '.[dev]'
	touch $@
