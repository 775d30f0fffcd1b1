# Each target sets up what it needs in .venv. It takes Python 3.11 to 3.13 and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
LOWEST := VIRTUAL_ENV=.venv-lowest .venv-lowest/bin/uv pip

.PHONY: demo demo-customers test test-slow test-faults test-journey test-lowest lint benchmark pins

demo: $(VENV)/.product
	@echo "Materializing the three months of orders in Dagster. The gate holds March, so Dagster's run fails."
	@mkdir -p pipelines/out
	@$(BIN)/dagster asset materialize -m etl_assets.definitions --select group:orders \
		--partition-range 2026-01.csv...2026-03.csv > pipelines/out/dagster.log 2>&1 \
		|| grep -q "2026-03.csv is held" pipelines/out/dagster.log || { cat pipelines/out/dagster.log; exit 1; }
	@echo && $(BIN)/etl status pipelines/orders.yaml
	@echo && echo "Outputs:" && ls pipelines/out/orders/*.parquet pipelines/out/*.duckdb
	@echo && echo "Reports:" && find "$${ETL_HOME:-pipelines/.etl}/pipelines/orders" -name report.html | sort

demo-customers: $(VENV)/.product
	$(BIN)/python pipelines/profile_server.py -- $(BIN)/etl run pipelines/customers.yaml

test: $(VENV)/.tools
	$(BIN)/pytest --quiet --numprocesses 2

test-slow: .venv-dbt/.installed
test-slow test-faults test-journey: test-%: $(VENV)/.tools
	$(BIN)/pytest --quiet --capture=no -m $*

# Some tests say nothing of the product there: a later pydantic words the schema otherwise, and only a later PyArrow
# can write the list views that the others read.
test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest --quiet --numprocesses 2 -k "not published_schema and not list_view" $(TESTS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.tools .venv-peers/.peers
	$(BIN)/python -m benchmarks $(SUITES)

# After an upgrade in $(VENV), record the versions that the tests passed with.
pins:
	{ echo "# The versions that the tests run with. Written by: make pins"; \
	  $(BIN)/python -m pip list --format=freeze --exclude etl-assets --exclude pip --exclude setuptools; } > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	@touch $(VENV)/.product $@

.venv-peers/.peers: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	@touch $@

# A project with dbt and dg, for the slow tests. It cannot be $(VENV): dbt needs an older pathspec than mypy does.
.venv-dbt/.installed: etl_assets_tests/existing_project/requirements.txt pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dbt
	grep -Ev '^(pathspec|sqlglot)==' constraints.txt > .venv-dbt/constraints.txt
	.venv-dbt/bin/python -m pip install --quiet --disable-pip-version-check --constraint .venv-dbt/constraints.txt \
		--editable . --requirement $<
	@touch $@

# The lowest version of each dependency that pyproject.toml allows. The tools come second, so that they are not the lowest too.
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(LOWEST) install --resolution lowest-direct --editable ".[delta,iceberg,pgp,s3,sftp,celery]"
	$(LOWEST) freeze --exclude-editable > .venv-lowest/constraints.txt
	$(LOWEST) install --compile-bytecode --constraint .venv-lowest/constraints.txt --editable ".[dev]"
	@touch $@
