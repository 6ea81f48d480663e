PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INTO := .

.PHONY: install demo test check lint generated

install: $(UV)
	@$(UV) sync --locked --all-extras --compile-bytecode --quiet --python $(PYTHON)
	@$(BIN)/python -m compileall -q include plugins

demo: install
	@$(BIN)/seamline demo

test: install
	tests/install-servers
	$(BIN)/pytest --numprocesses 2 --dist loadfile

check: lint
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "not server"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated:
	$(BIN)/python docs/generate.py $(INTO)/docs
	$(UV) export --quiet --frozen --all-extras --no-dev --no-hashes --no-emit-project --no-annotate --no-header -o $(INTO)/requirements.txt

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
