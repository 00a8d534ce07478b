PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint deploy/constraints.txt

.PHONY: demo test lint bench clients rule-files constraints

demo: .venv/.run
	$(BIN)/rulekeeper demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 4 --maxschedchunk 1 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m tests.bench $(ARGS)

# Installs five real agent clients, about 1.4 GB, and runs them against a scripted model.
clients: .venv/.dev
	$(BIN)/python -m tests.clients $(ARGS)

# Checks the product against a folder of real data, which is not part of the project.
rule-files: .venv/.dev
	$(BIN)/python -m tests.corpus.rule_files "$(DATA)"
	$(BIN)/python -m tests.corpus.pull_warnings "$(DATA)"

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > deploy/constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed; name one with PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.run
