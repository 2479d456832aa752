# Each target does all its own set-up in .venv, and needs only Python 3.14.
# A later one comes second, as orjson has no wheel for it yet.
PYTHON ?= $(firstword $(foreach name,python3.14 python3 python,\
	$(shell $(name) -c 'import sys; sys.version_info >= (3, 14) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet
# These run a second time with bounds on every kernel's memory.
CHECKED_TESTS := tests/learners/test_invariants.py tests/events/test_guarantees.py \
	tests/records/test_json.py tests/records/test_avro.py tests/records/test_fuzz.py

.PHONY: demo test test-plain test-checked lint install clean

demo: .venv/installed
	$(BIN)/goowe demo $(ARGS)

test: .venv/installed-for-tests
	$(BIN)/python -m tests.warm_up
	$(MAKE) --no-print-directory --jobs 2 test-plain test-checked

test-plain:
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# It takes the CPU that the others leave while they wait on Kafka.
test-checked:
	GOOWE_CHECKED=1 NUMBA_OPT=1 nice $(BIN)/python -m pytest --quiet --capture=sys $(CHECKED_TESTS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

install: .venv/installed

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	$(if $(PYTHON),,$(error goowe needs Python 3.14: name it with `make PYTHON=/path/to/python`))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing goowe and its libraries in .venv. This happens once."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/pip
	@echo "Installing goowe and its test tools in .venv. This happens once."
	$(INSTALL) --editable '.[test]'
	@touch $@ .venv/installed
