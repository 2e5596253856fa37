PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint test-gpu benchmark-gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.core

DEMO := runs/demo
SAMPLES := data_prep/samples
demo: export COREFQA_DATA := $(DEMO)/data
demo: $(VENV)/.core
	rm -rf $(DEMO)
	$(BIN)/corefqa prepare $(SAMPLES)/questions-train.json --name demo_train
	$(BIN)/corefqa prepare $(SAMPLES)/questions-test.json --name demo_test
	$(BIN)/corefqa train --config=baseline:tase,small --workdir $(DEMO)/run \
		--config.data.train=demo_train --config.data.eval=demo_test \
		--config.epochs=4 --config.windows.length=256 --config.windows.overlap=64
	@cat $(SAMPLES)/passage.txt
	$(BIN)/corefqa ask $(DEMO)/run --passage $(SAMPLES)/passage.txt "Who never stayed for tea?"
	$(BIN)/corefqa ask $(DEMO)/run --passage $(SAMPLES)/passage.txt "Who scraped the railings?"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

# These two use the Python at hand, since a GPU machine has its own build of JAX. Neither downloads anything.
test-gpu:
	COREFQA_TEST_GPU=1 $(PYTHON) -m pytest -m gpu tests/gpu

benchmark-gpu:
	$(PYTHON) -m benchmarks.train_step
