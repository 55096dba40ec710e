PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint format

run: .venv/.installed
	@$(BIN)/da4icl run

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow/rules

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow/rules

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c envs/constraints.txt -e ".[lora]"
	@touch $@

.venv/.installed-dev: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c envs/constraints.txt -e ".[dev]"
	@touch $@ .venv/.installed
