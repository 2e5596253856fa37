PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint lint-imports test-gpu benchmark-gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# Where conda-forge is at hand, its build is used; otherwise spaCy's own download.
$(VENV)/.spacy: | $(VENV)/.dev
	if $(BIN)/python -c 'import en_core_web_sm' 2>/dev/null; then :; \
	elif command -v micromamba >/dev/null; then \
		rm -rf $(VENV)/spacy-model && \
		micromamba create --quiet --yes --prefix $(abspath $(VENV))/spacy-model --channel conda-forge --no-deps spacy-model-en_core_web_sm && \
		find $(VENV)/spacy-model -maxdepth 4 -name 'en_core_web_sm*' -prune \
			-exec cp -r {} "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" ';'; \
	else $(BIN)/python -m spacy download en_core_web_sm; fi
	touch $@

# Some tests need Chromium, and one skips without shellcheck. This waits for no Python package, so it runs beside pip.
MISSING := $(if $(shell command -v chromium),,chromium fonts-dejavu-core) $(if $(shell command -v shellcheck),,shellcheck)
$(VENV)/.programs: | $(BIN)/python
	if [ -n "$(strip $(MISSING))" ] && [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then \
		apt-get update -qq && apt-get install -y -qq --no-install-recommends $(MISSING); fi
	touch $@

# Where the system has no Chromium, the tests take Playwright's.
$(VENV)/.browser: | $(VENV)/.programs $(VENV)/.dev
	command -v chromium >/dev/null || $(BIN)/playwright install chromium
	touch $@

# pip would spend minutes compiling all of PyTorch and TensorFlow. Python compiles what is used, if it may keep it.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.core

DEMO := runs/demo
SAMPLES := data_prep/samples
demo: export COREFQA_DATA := $(DEMO)/data
demo: $(VENV)/.core
	rm -rf $(DEMO)
	$(BIN)/corefqa resolve $(SAMPLES)/passage.txt
	$(BIN)/corefqa ask --passage $(SAMPLES)/passage.txt "Who never stayed for tea?" --top 3
	$(BIN)/corefqa ask --passage $(SAMPLES)/passage.txt "Who won the war?"
	$(BIN)/corefqa prepare $(SAMPLES)/questions-train.json --name demo_train
	$(BIN)/corefqa prepare $(SAMPLES)/questions-test.json --name demo_test
	$(BIN)/corefqa convert $(SAMPLES)/stories.conll --name demo_dec
	$(BIN)/corefqa train --config=transfer_dec:tase,small --workdir $(DEMO)/run \
		--config.data.dec=demo_dec --config.data.train=demo_train --config.data.eval=demo_test \
		'--config.stages[1].epochs=4' --config.windows.length=256 --config.windows.overlap=64
	$(BIN)/corefqa ask $(DEMO)/run --passage $(SAMPLES)/passage.txt "Who scraped the railings?"
	$(BIN)/corefqa report $(DEMO)/run --out $(DEMO)/report.html
	@echo "Open $(DEMO)/report.html in a browser."

# import-linter goes by folders, so it gets a copy in which configs/ is inside corefqa_jax, as it is once installed.
lint-imports: $(VENV)/.dev
	rm -rf build/imports && mkdir -p build/imports
	cp -RL pyproject.toml corefqa_jax data_prep build/imports && cp -R configs build/imports/corefqa_jax
	cd build/imports && $(abspath $(BIN))/lint-imports

lint: lint-imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Tests compile many programs and run each a few times, so optimising those would cost more than it saved.
test:
	$(MAKE) --jobs 2 lint $(VENV)/.browser $(VENV)/.spacy
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 XLA_FLAGS=--xla_cpu_opt_preset=FAST_COMPILE $(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/.spacy
	$(BIN)/pytest -m slow

# These two use the Python at hand, since a GPU machine has its own build of JAX. Neither downloads anything.
test-gpu:
	COREFQA_TEST_GPU=1 $(PYTHON) -m pytest -m gpu tests/gpu

benchmark-gpu:
	for kernel in plain fused pallas; do $(PYTHON) -m benchmarks.train_step --attention $$kernel || exit; done
