# The make targets that .ci/run calls, each on a runner of its own.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, unit-newest, test, e2e, chaos, test-images]
    env:
      TARGET: ${{ matrix.target }}
      ARGS: -m 'not lengthy'
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade test takes an earlier operator from the history.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for PyTorch, whose build on PyPI brings CUDA
        if: matrix.target == 'e2e'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - if: matrix.target != 'test-images'
        run: make "$TARGET" ARGS="$ARGS"
      - name: Run make test-images as root, which debootstrap needs
        if: matrix.target == 'test-images'
        run: |
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring
          sudo env CI=true make "$TARGET" ARGS="$ARGS" PYTHON="$(command -v python3)"
