name: Tests

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The upgrade tests run the last release from git's history.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that doctor gets a stock Ubuntu a sandbox
        run: |
          sudo apt-get update -qq
          python scripts/test.py --version
          .venv/bin/tianshu doctor --yes | tee "$RUNNER_TEMP/doctor"
          grep -E '^sandbox +ok' "$RUNNER_TEMP/doctor"
      - name: Install actionlint
        run: |
          sudo apt-get install -y -qq shellcheck
          GOBIN="$PWD/.ci/tools/actionlint/bin" go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
      - name: Install Tianshu on Ubuntu's own Python, which is newer
        run: |
          /usr/bin/python3 -m venv .ci/tools/new-python
          .ci/tools/new-python/bin/pip install -q -c constraints.txt -e .
      - name: Run the suite and the linters
        run: |
          # .ci/run installs packages, so it needs root, whose sandbox cannot write to another user's folder.
          sudo cp -a --no-preserve=ownership . /opt/tianshu
          sudo rm -r /opt/tianshu/.venv
          sudo env "PATH=$PATH" /opt/tianshu/.ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: macos-15
            required: tests/test_any_system.py tests/workspace/sandbox/test_seatbelt.py
          - os: windows-2025
            required: tests/test_any_system.py
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Run the tests that must pass on this system
        run: python scripts/test.py ${{ matrix.required }}
      # Many of these assume Linux. Without CI, a test skips when its program is missing.
      - name: Report on the rest of the suite
        if: ${{ !cancelled() }}
        continue-on-error: true
        timeout-minutes: 40
        run: CI='' python scripts/test.py -q -n auto --timeout 60 --tb line --continue-on-collection-errors
