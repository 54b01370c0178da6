PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: services demo test lint clean

demo: $(VENV)/installed
	$(BIN)/duckflow build
	$(BIN)/duckflow query "select * from monthly_revenue order by month, country"

test: $(VENV)/installed
	$(BIN)/pytest -n auto

services: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[all]"
	PYTHON=$(PYTHON) tests/install_services.sh

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) .services target out *.duckdb .*.duckdb.*

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
