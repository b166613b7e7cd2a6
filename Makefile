PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
COMPILE = $(UV) pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11 --extra postgres

# Without cached bytecode, every process that a test starts would compile Coalmine again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long lint install bench docs lock

demo: $(VENV)/.runtime
	$(BIN)/coalmine demo $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) --numprocesses 2 -m "not long" $(ARGS)

# These tests mostly wait, so they get more processes. Naming their files spares each the import of all the others.
test-long: $(VENV)/.dev
	$(PYTEST) --numprocesses 3 -m long -o testpaths="$(shell grep -rl --include='*.py' mark.long tests | sort -r)" $(ARGS)

# mypy cannot follow the editable install, and would pass without checking: it gets a plain copy.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	rm -rf build .tools/typed
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --reinstall --target .tools/typed .
	cd .tools/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p coalmine

install: $(VENV)/.dev

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py
	$(BIN)/python -m coalmine.monitor.commands.schemas docs/schemas

lock: | $(UV)
	$(COMPILE) pyproject.toml --group dev -o requirements-dev.txt
	$(COMPILE) pyproject.toml --constraints requirements-dev.txt -o requirements.txt

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --python $(PYTHON) $(VENV)

$(VENV)/.runtime: requirements.txt
$(VENV)/.dev: requirements-dev.txt
# The demo imports a small part of what is installed, and is on screen sooner if it compiles only that.
$(VENV)/.dev: BYTECODE = --compile-bytecode
$(VENV)/.runtime $(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python $(BYTECODE) --require-hashes -r $(filter %.txt,$^)
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@
