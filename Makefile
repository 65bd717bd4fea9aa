# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# Most tests start a tool, which is slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE
# Compiling all of PyTorch and its like to bytecode takes a minute, and few of those files are ever imported.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile

.PHONY: demo test lint vendors benchmark

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy ir tools

# TensorRT, OpenVINO and ptxas, whose tests skip without them.
vendors: $(VENV)/.vendors

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[test,dnnl]'
	touch $@

# mypy reads the types of the optional dependencies.
$(VENV)/.lint: $(VENV)/.test
	$(INSTALL) -e '.[lint]'
	touch $@

# OpenVINO's only further dependency is its telemetry, which an extra could not leave out.
$(VENV)/.vendors: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[tensorrt]' nvidia-cuda-nvcc
	$(INSTALL) --no-deps openvino
	touch $@

$(VENV)/.benchmark: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[benchmark,dnnl]'
	$(BIN)/python -m pip install --quiet --no-deps openvino
	touch $@
