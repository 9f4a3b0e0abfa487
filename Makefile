# Each target installs what it needs into .venv. Use another Python with `make PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Without bytecode, each of the tests' many processes would parse the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-system lint docs benchmark reference gallery gallery-from-nothing

demo: .venv/.installed
	$(BIN)/mechinterp run clock_pizza/phase

# `make test MARKERS=` runs every test.
test: MARKERS = not slow and not system
test-system: MARKERS = slow or system
test test-system: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses 2 -m "$(MARKERS)"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/lint_imports.py

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict
	@echo "Open site/index.html"

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks

reference: .venv/.installed
	$(BIN)/python -m tools.reference_page

gallery: .venv/.installed
	$(BIN)/python -m tools.gallery $(ONLY)

gallery-from-nothing: .venv/.installed
	$(BIN)/python -m tools.gallery --from-nothing --data="$(DATA)" $(ONLY)

# Debian's Python comes without ensurepip, so there the outer pip installs the inner one.
.venv/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("mechinterp needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	@touch $@

.venv/.installed: .venv/.created pyproject.toml constraints.txt
	@echo "Installing into .venv; this takes a few minutes the first time."
	$(INSTALL) .
	@touch $@

.venv/.installed-dev: .venv/.created pyproject.toml constraints.txt
	@echo "Installing into .venv; this takes a few minutes the first time."
	$(INSTALL) ".[dev]"
	@touch $@ .venv/.installed
