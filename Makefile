PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slurm benchmark lint format docs

run: .venv/.installed
	@$(BIN)/da4icl run

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

# Needs root, on Debian or Ubuntu.
test-slurm: .venv/.installed-dev
	(command -v slurmd && command -v munged && command -v ip) >/dev/null || \
		 (apt-get update && apt-get install -y --no-install-recommends slurm-wlm munge iproute2)
	$(BIN)/pytest -m slurm tests/study/test_slurm.py

benchmark: .venv/.installed
	$(BIN)/python benchmarks/speed.py $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow/rules

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow/rules

docs: .venv/.installed
	$(BIN)/python docs/reference.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c envs/constraints.txt -e ".[lora,audio]"
	@touch $@

.venv/.installed-dev: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c envs/constraints.txt -e ".[dev]"
	@touch $@ .venv/.installed
