PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint stack

demo: .venv/demo.stamp
	$(BIN)/cautious-monitor demo $(ARGS)

test: .venv/test.stamp .venv/peers.stamp
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/test.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo, watched by the installed Prometheus and Alertmanager.
stack: .venv/demo.stamp
	$(BIN)/python -m deploy.stack $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip

# Where torch cannot be installed, the demo runs on pixels.
.venv/demo.stamp: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. With torch this is several GB, and takes a few minutes."
	$(BIN)/pip install --quiet --editable '.[backbones]' || $(BIN)/pip install --quiet --editable .
	touch $@

.venv/test.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	@echo "Installing into .venv. With torch this is several GB, and takes a few minutes."
	$(BIN)/pip install --quiet --editable '.[all]' --requirement requirements-dev.txt
	touch $@ .venv/demo.stamp

# KServe's and MLServer's own packages. Where they cannot be installed, the tests that use them skip.
.venv/peers.stamp: requirements-peers.txt | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --requirement requirements-peers.txt && touch $@ || rm -r .venv/peers
