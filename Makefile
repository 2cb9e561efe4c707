PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint test-image

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[run]"
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(BIN)/pip install --quiet --editable ".[run,dev]"
	touch $@

demo: $(VENV)/.run
	$(BIN)/kneec build specs/pair_prob.yaml
	$(BIN)/kneec run specs/small_demo.yaml --synthetic 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests of a file share their kernel runs, so each file stays on one worker. Files keep their order, or the
# tutorial's one long test would run last and alone. The tests' processes start faster with cached bytecode.
# The hub's timeout is fixed because a very large one in the environment overflows in its HTTP client.
test: export HF_HUB_ETAG_TIMEOUT = 600
test: lint
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder

test-image: $(VENV)/.dev
	$(BIN)/pytest --verbose -rP tests/kernel/on_images.py
