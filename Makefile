# Every target sets up what it needs. PYTHON names the interpreter that .venv is built from.
PYTHON ?= python3
JOBS ?= 3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: help demo test test-fast gpu-check serve lint format install system

help:
	@echo "make demo     start the service, upload a crashing script, print its verified repro"
	@echo "make serve    run the service               (ARGS='--port 9000')"
	@echo "make test     run the tests                 (ARGS='tests/intake -x')"
	@echo "make test-fast  only those that run no engine, service or browser"
	@echo "make gpu-check  try the GPU path            (ARGS='--python A_CUDA_TORCHS_PYTHON')"
	@echo "make lint     check style, types and imports"
	@echo "make format   fix what Ruff can"
	@echo "make install  only build .venv"

demo: install
	@$(BIN)/python scripts/demo.py

serve: install
	$(BIN)/torchrepro serve $(ARGS)

# The tests start hundreds of processes, and those in a sandbox cannot leave bytecode for the next.
test: install
	@$(BIN)/python -m compileall -q minify server worker torchrepro watch migrations
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal $(ARGS)

test-fast: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal -m 'not slow' $(ARGS)

gpu-check: install
	$(BIN)/python -m benchmarks.gpu $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The system is checked first, so that nobody waits for torch's download only to learn that g++ is missing.
install: system
	@$(MAKE) --no-print-directory --silent $(INSTALLED)

system:
	@sh scripts/check-system.sh "$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))"

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time, this takes a few minutes."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
