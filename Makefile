BIN := .venv/bin
# tests/conftest.py divides the tests between the two processes.
IN_TWO := -n 2 --dist loadgroup

# make run INPUT=crawl/ REFERENCE=prose/ [OUT=folder] [ARGS="--set train.steps=2000"]
OUT := $(if $(INPUT),out/run,out/demo)
# A path that exists is one path, even with spaces in it. Anything else is a list of paths or globs.
paths = $(if $(shell test -e "$(2)" && echo yes),$(1) "$(2)",$(foreach path,$(2),$(1) "$(path)"))

.PHONY: setup run test test-all lint airflow bench

run: setup
	@$(BIN)/wenmai $(if $(INPUT)$(REFERENCE),run $(call paths,,$(INPUT)) $(call paths,--reference,$(REFERENCE)),demo) --out "$(OUT)" $(ARGS)

setup:
	@bash infra/setup.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest $(IN_TWO)

test-all: lint
	$(BIN)/pytest $(IN_TWO) -m ""

# make bench [DATA=folder] [ARGS="formats --size small"]
DATA := ../shared/data
bench: setup
	@$(BIN)/wenmai tagger >&2
	@$(BIN)/python -m benchmarks.interfaces "$(DATA)" $(ARGS)

airflow: setup
	@bash infra/airflow.sh
