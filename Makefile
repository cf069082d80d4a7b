PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-services gpu-wheels gpu-install test-gpu lint

install: $(VENV)/.installed

# pip would compile to bytecode on one core, and the libraries' own tests too, which is much of its time.
# Like pip, this passes over a file that does not compile.
define install-package
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable $(1)
	$(BIN)/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib osls_dask || true
endef

# The package by itself, without the optional formats and the tools of development.
$(VENV)/.package-installed: pyproject.toml
	$(call install-package,.)
	touch $@

$(VENV)/.installed: pyproject.toml
	$(call install-package,'.[dev]')
	touch $@ $(VENV)/.package-installed

demo: $(VENV)/.package-installed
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

# A GPU node often has CuPy, and no package index. So `make gpu-wheels` fills WHEELS elsewhere, with the node's version
# of Python, and `make test-gpu` uses that folder if it is there. It adds only what PYTHON lacks, and changes nothing
# outside GPU_VENV. CUDA is the major version that nvidia-smi shows, unless it is given.
WHEELS ?= wheels
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
GPU_VENV := $(VENV)/gpu
GPU_PYTHON := $(GPU_VENV)/bin/python
GPU_INSTALL := $(GPU_PYTHON) -m pip install --quiet $(if $(wildcard $(WHEELS)),--no-index --find-links $(WHEELS))

gpu-wheels:
	$(PYTHON) -m pip download --quiet --only-binary :all: --dest $(WHEELS) . pytest hypothesis hatchling editables

gpu-install:
	$(PYTHON) -m venv --without-pip $(GPU_VENV)
	$(PYTHON) -c 'import site; print(site.getusersitepackages(), *site.getsitepackages(), sep="\n")' \
		> "$$($(GPU_PYTHON) -c 'import site; print(site.getsitepackages()[0])')/node.pth"
	$(GPU_INSTALL) --editable . pytest hypothesis

test-gpu:
	@test -n "$(CUDA)" || { echo 'make test-gpu needs an NVIDIA GPU, and nvidia-smi shows none.' >&2; exit 1; }
	$(MAKE) gpu-install
	$(GPU_PYTHON) -c 'import cupy' 2>/dev/null || $(GPU_INSTALL) --editable '.[cuda$(CUDA)]'
	$(GPU_PYTHON) benchmarks/gpu.py
	OMP_NUM_THREADS=1 $(GPU_PYTHON) -m pytest -m gpu tests/passes/test_jobs_on_gpu.py
	$(GPU_PYTHON) benchmarks/gpu_jobs.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
