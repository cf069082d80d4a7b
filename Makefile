PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-services lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/osls demo

test: install
	$(PYTEST)

# Slurm's tests go by the wall clock, so they have the machine to themselves.
test-services: $(VENV)/services/.installed
	$(PYTEST) -m service --ignore tests/services/test_slurm.py
	$(BIN)/python -m pytest -m service tests/services/test_slurm.py

$(VENV)/services/.installed: .ci/install-services pyproject.toml | install
	.ci/install-services $(VENV)/services
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
