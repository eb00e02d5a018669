PYTHON ?= $(shell command -v python3.11 || command -v python3)
NAME ?= replay
BIN := .venv/bin
INSTALLED := .venv/.installed

# Or each process of the tests would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint bench docs pins

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.txt --editable .
	$(BIN)/python -m compileall -q agency_assets resources sensors
	touch $@

demo: install
	$(BIN)/agency demo

test: install
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	@DATA="$(DATA)" $(BIN)/python -m benchmarks.$(NAME)

docs: install
	$(BIN)/python -m docs.reference

pins: install
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --extra dev --no-header --no-annotate pyproject.toml --output-file requirements.txt
