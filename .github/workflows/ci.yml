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
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # A pull request's cache is seen by that pull request alone, and no release reads any.
      - uses: actions/cache@v5
        with:
          path: ~/.cache/mtpfarm/ccache
          key: ccache-${{ hashFiles('locks/gcc.lock', 'matrix.yaml', 'patches/1.0/**') }}
          restore-keys: ccache-
      - name: Install what the tests use
        run: |
          sudo apt-get update
          sudo apt-get install --yes clang lld mesa-vulkan-drivers minisign qemu-user wine wine64
          docker pull debian:11-slim
          docker pull debian:12-slim
      - run: invoke lint
      - run: invoke patches.check
        env:
          MTPFARM_SOURCE: pypi
      - run: invoke test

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
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: invoke test --quick
