PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint parity chaos soak bench

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/berth sandbox -- $(BIN)/python examples/demo.py

chaos: $(READY)
	$(BIN)/pytest tests/chaos tests/service -m long --capture=no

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
	BERTH_E2E=kind $(BIN)/pytest tests/e2e

e2e-node: $(READY)
	BERTH_E2E=node $(BIN)/pytest -m '' tests/e2e tests/node

.PHONY: test-sandbox
# Node loss, installs from a wheel and from git, and every benchmark workload at a small size.
test-sandbox: $(READY)
	$(BIN)/pytest -m long tests/sandbox tests/benchmarks

.PHONY: test-explain
test-explain: $(READY)
	$(BIN)/pytest -m long tests/commands/explain --capture=no

.PHONY: test-drains
# drain-plan beside a real kubectl drain, on 120 random clusters.
test-drains: $(READY)
	$(BIN)/pytest -m long tests/commands/drain --capture=no
