PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
WITH_PYTORCH := .venv/.with-pytorch

.PHONY: help bench chaos demo unit test e2e lint format generate images engine-image test-images

help: ## List the commands
	@sed -n 's/^\([a-z0-9-]*\):.*## /make \1\t/p' Makefile

demo: ## Serve and roll back on real vLLM; RECOVER=1 ends by recovering the config, KEEP=1 leaves the cluster up
	@$(PYTHON) -m demo.platform_check
	@$(MAKE) --no-print-directory $(if $(RECOVER),$(WITH_PYTORCH),$(INSTALLED))
	@$(BIN)/python -m demo $(if $(KEEP),--keep) $(if $(RECOVER),--recover)

unit: $(INSTALLED) ## Unit tests alone: no cluster, no engine and no download
	$(BIN)/pytest tests/unit --numprocesses 2 --dist worksteal $(ARGS)

test: $(INSTALLED) ## Unit and property tests, and the operator on a real control plane
	$(BIN)/pytest tests/unit tests/properties tests/integration --numprocesses 3 --dist loadfile $(ARGS)

e2e: $(WITH_PYTORCH) ## Tests on real vLLM, the real hub and a real Prometheus
	$(BIN)/pytest tests/e2e $(ARGS)

test-images: $(INSTALLED) ## Build the images with buildah and run them; needs root on Debian
	$(BIN)/pytest tests/images $(ARGS)

images: ## Build the operator's image; IMAGE names it
	@images/build.sh operator

engine-image: ## Build an engine's image with a patch, from BASE, PATCHES and IMAGE
	@images/build.sh engine

chaos: $(INSTALLED) ## The operator under faults; SEED=7 for other faults
	DFLASH_SEED=$(or $(SEED),0) $(BIN)/pytest tests/chaos --numprocesses 3 $(ARGS)

bench: $(INSTALLED) ## Memory, CPU and speed with 10, 100 and 1,000 resources
	$(BIN)/python -m benchmarks.fleet $(ARGS)

lint: $(WITH_PYTORCH) ## ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: $(INSTALLED) ## Write the CRD and the generated pages from the models
	$(BIN)/python -m hack.generate

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: run make PYTHON=python3.12 ...")'
	@echo "Installing the project into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(WITH_PYTORCH): $(INSTALLED)
	@echo "Installing PyTorch and transformers into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 --editable '.[recover]'
	@touch $@
