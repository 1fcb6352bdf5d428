PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint install wheelhouse peers lock

run: install
	$(BIN)/pneumofed serve $(ARGS)

# Tests start many processes, which would each compile the source where bytecode is not kept.
test: install
	$(BIN)/python -m compileall -q app ml worker
	$(BIN)/pytest --numprocesses=3 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -I app/core/platforms.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint requirements.lock --editable '.[dev]'
	touch $@

# All that a machine like this one needs to install without the internet.
wheelhouse:
	@$(PYTHON) -I app/core/platforms.py
	rm -rf dist/wheelhouse
	$(PYTHON) -m venv --clear build/env
	build/env/bin/pip wheel --constraint requirements.lock --wheel-dir dist/wheelhouse .
	cp requirements.lock dist/wheelhouse

# What the benchmarks compare with.
peers: install
	$(BIN)/pip install --constraint requirements.lock --editable '.[peers]'
	$(PYTHON) -m venv .venv-flower
	.venv-flower/bin/pip install flwr==1.42.0

# Pins what is installed in .venv now. Upgrade there, run the tests, then lock.
lock:
	echo '# The tested versions, as pip constraints. Written by `make lock`.' > requirements.lock
	$(BIN)/pip freeze --all --exclude pip --exclude-editable >> requirements.lock
