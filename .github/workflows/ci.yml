# Pull requests may come from forks, so this has no secret, no token that writes, and no runner of ours.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: Lint, patches and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # A pull request's cache is seen by that pull request alone, and no release reads any.
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ~/.cache/mtpfarm/ccache
          key: ccache-${{ hashFiles('locks/gcc.lock', 'matrix.yaml', 'patches/1.0/**') }}
          restore-keys: ccache-
      - uses: ./.github/actions/test-tools
        timeout-minutes: 15
      - run: invoke lint
      - run: invoke patches.check
        env:
          MTPFARM_SOURCE: pypi
      - run: invoke test
        timeout-minutes: 50
      - if: failure()
        uses: ./.github/actions/keep-logs
        with:
          name: check

  elsewhere:
    name: Quick tests on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - if: runner.os == 'macOS'
        run: brew install minisign
      - if: runner.os == 'Windows'
        run: choco install minisign --no-progress --yes
      - run: invoke test --quick
        timeout-minutes: 20
