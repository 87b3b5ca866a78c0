PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo airflow lint test lock docs

install: .venv/.installed  ## Put everything in .venv

.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

demo: install  ## Label the sample tickets through an Airflow DAG run, on Spark, with a local model
	$(BIN)/sortyard run jobs/tickets.yaml --airflow

airflow: install  ## Start Airflow on loopback with this project loaded
	$(BIN)/sortyard airflow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint  ## Every check
	$(BIN)/pytest

lock:  ## Rewrite requirements.txt after a change to pyproject.toml; LOCK_FLAGS=--upgrade takes the newest releases
	$(BIN)/uv pip compile --quiet --universal $(LOCK_FLAGS) --python-version 3.12 --all-extras --no-header --no-annotate pyproject.toml -o requirements.txt

docs: install  ## Rewrite the job file's reference and schema after a change to its keys
	$(BIN)/python docs/generate.py
