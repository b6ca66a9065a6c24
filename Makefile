PYTHON ?= python3
DEMO ?= demo-study
BIN := .venv/bin
UV := .uv/bin/uv
PARALLEL := --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-unit lint benchmark constraints

demo: .venv/installed
	$(BIN)/takeover demo $(DEMO)

# One worker for each of two cores, and a third for the real_time tests, which mostly wait.
test: .venv/installed
	$(BIN)/pytest -n 3 $(PARALLEL) -m "not wall_time"
	$(BIN)/pytest -m wall_time

test-unit: .venv/installed
	$(BIN)/pytest -n 2 $(PARALLEL) -m "not slow and not real_time and not wall_time"

lint: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.run $(ARGS)

constraints: $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --upgrade --no-annotate --quiet \
		--custom-compile-command "make constraints" --output-file constraints.txt

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --silent --no-audit --no-fund

$(UV):
	$(PYTHON) -m venv --clear .uv
	.uv/bin/python -m pip install --quiet uv

# uv finds the Python in .python-version, or downloads it.
.venv/installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --clear .venv
	$(UV) pip install --python .venv --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@
