name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/test_upgrade.py runs the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that bubblewrap needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The machines that people have, with nothing added or switched off.
  stock:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, ubuntu-24.04]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Run the demo
        run: |
          ulimit -Sn 256 # a Mac's default
          bin/qq demo
      - name: Run the suite, less the tests that need a missing program
        if: ${{ !cancelled() }}
        run: env -u CI tests/run
      - name: Follow doctor's advice about bubblewrap
        if: ${{ !cancelled() && runner.os == 'Linux' }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sandbox() { bin/qq doctor --json | jq -r ".checks[] | select(.name == \"sandbox\") | .$1"; }
          sandbox detail | grep AppArmor
          sandbox fix | cut -d '`' -f 2 | sh -e
          sandbox detail | grep 'bubblewrap launched'
          bin/qq demo
