PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
INSTALLED := .venv/installed

# Without bytecode, importing TensorFlow takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast test-wheel test-kubernetes lint generated constraints image image-base image-beam image-demo

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable '.[dask,dev,jax,mlflow,vertex]'
	touch $@

demo: install
	$(BIN)/filmgate demo

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test: install
	$(PYTEST)

test-fast: install
	$(PYTEST) -m 'not slow and not kubernetes'

test-wheel: install
	PYTHON=$(PYTHON) tests/wheel

# Needs etcd, kube-apiserver and kube-controller-manager on the PATH: conda-forge's etcd and kubernetes-server.
test-kubernetes: install
	$(BIN)/pytest -m kubernetes

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The files that are made from the code. A test fails when either is stale.
generated: install
	$(BIN)/filmgate compile --output pipeline.yaml
	$(BIN)/python -m docs.config_reference > docs/config.md

constraints: install
	$(BIN)/uv pip compile --quiet --system-certs --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

# deploy/image lists the variables that these take.
image:
	deploy/image build

image-base:
	deploy/image base

image-beam:
	deploy/image beam

image-demo: image
	deploy/image demo
