PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Tests with a cluster mostly wait, so there are more workers than cores.
WORKERS ?= 6

# Tests start `berth` hundreds of times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: check test test-long lint quick-lint demo parity soak bench

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Berth needs Python 3.11 or later, and this is " + sys.version.split()[0] + ". Name another: make PYTHON=python3.13")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

check: quick-lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 -m 'not long and not cluster' $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses=$(WORKERS) $(ARGS)

# The tests on a real node need root, and the 10,000 attempts have a target of their own.
test-long: $(READY)
	$(BIN)/pytest -m long --capture=no --ignore=tests/node --ignore=tests/parity $(ARGS)

lint: quick-lint
	$(BIN)/mypy

quick-lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/berth sandbox -- $(BIN)/python examples/demo.py

soak: $(READY)
	$(BIN)/python -m benchmarks.soak $(ARGS)

parity: $(READY)
	$(BIN)/pytest -m '' -rP tests/parity

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

.PHONY: kind-up kind-down e2e e2e-node
# kind gets a kubeconfig of its own, so that nothing here can reach another cluster.
KIND_KUBECONFIG := build/kind.kubeconfig

kind-up:
	mkdir -p build
	kind get clusters | grep -qx berth || \
		kind create cluster --config kind-config.yaml --kubeconfig $(KIND_KUBECONFIG) --wait 5m
	kind export kubeconfig --name berth --kubeconfig $(KIND_KUBECONFIG)
	docker build --tag berth:dev .
	kind load docker-image berth:dev --name berth
	kubectl --kubeconfig $(KIND_KUBECONFIG) apply -k deploy/
	kubectl --kubeconfig $(KIND_KUBECONFIG) rollout restart deployment -n berth-system

kind-down:
	kind delete cluster --name berth --kubeconfig $(KIND_KUBECONFIG)

e2e: $(READY)
	BERTH_E2E=kind $(BIN)/pytest tests/e2e/test_scenes.py

e2e-node: $(READY)
	BERTH_E2E=node $(BIN)/pytest -m '' tests/e2e tests/node
