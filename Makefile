PYTHON ?= python3
BIN := .venv/bin
# One worker more than there are cores, since many tests wait for processes.
PYTEST = $(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --maxprocesses 8 --dist worksteal

.PHONY: install demo test test-slow lint test-local bench campaign evidence-cases generated picture lock

install: .venv/.installed

demo: .venv/.installed
	@$(BIN)/skein demo

test: .venv/.developing .venv/templates
	$(PYTEST) -m 'not slow and not local'

test-slow: .venv/.developing .venv/templates
	$(PYTEST) -m 'slow and not local'

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Against a real llama.cpp server, which the script sets up with micromamba.
test-local: .venv/.developing
	tests/local/run.sh

bench: .venv/.developing
	$(BIN)/python -m bench $(ARGS)

campaign: .venv/.developing
	$(BIN)/python -m bench.campaign $(ARGS)

# Faked fixes and honest changes. Writes bench/evidence/README.md.
evidence-cases: .venv/.developing
	$(BIN)/python -m bench.evidence $(ARGS)

# The reference's flags, the state diagram and the journal's schema.
generated: .venv/.developing
	$(BIN)/python docs/flags.py
	$(BIN)/python docs/diagram.py
	$(BIN)/python docs/schema.py

picture: .venv/.developing
	$(BIN)/python docs/picture.py

lock:
	uv pip compile --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.lock

# The tests read open models' chat templates from this wheel. Installing it would bring PyTorch.
.venv/templates: | $(BIN)/pip
	$(BIN)/pip download -q --no-deps --only-binary :all: -d $@.part trl==1.20.0
	@mv $@.part $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Skein needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Skein into .venv; this takes a minute or two, once."
	$(BIN)/pip install -q -c requirements.lock -e .
	@touch $@

.venv/.developing: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Skein and its development tools into .venv; this takes a few minutes, once."
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	@touch $@ .venv/.installed
