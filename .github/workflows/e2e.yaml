name: End to end on kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install kind
        run: |
          go install sigs.k8s.io/kind@v0.31.0
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: make kind-up
      - run: make e2e
      - name: Collect the cluster's logs
        if: failure()
        run: kind export logs build/logs --name berth
      - uses: actions/upload-artifact@v6
        if: failure()
        with:
          name: cluster-logs
          path: build/logs
