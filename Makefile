# Needs Python 3.11+ and make. Each target sets up .venv from uv.lock first.
PYTHON ?= $(shell python3 tools/find_python.py)
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/bum demo

test: install
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(UV)
	$(UV) sync --quiet --frozen --inexact --compile-bytecode --python "$(PYTHON)"

$(UV):
	"$(PYTHON)" -m venv .tools
	.tools/bin/python -m pip install --quiet uv
