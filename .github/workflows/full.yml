# What `test --full` adds to CI: whole builds of each variant, and the mutants.
name: Full tests

on:
  schedule:
    - cron: "43 2 * * 0"
  workflow_dispatch:

permissions: {}

concurrency:
  group: full

jobs:
  test:
    name: ${{ matrix.tests }}
    strategy:
      fail-fast: false
      matrix:
        tests:
          - arm64
          - beside_stock
          - clients
          - container_images
          - cuda_release
          - device_reports
          - first_release
          - gpu_builds
          - macos_compile
          - manual
          - mutants
          - one_line
          - release_builds
          - release_workflow
          - rocm
          - thirty_nights
          - tiny_shards
          - under_wine
          - vendor_files
          - windows_builds
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    permissions:
      contents: read
    env:
      TESTS: ${{ matrix.tests }}
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0 # a test runs the first release
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/make-room
      - uses: ./.github/actions/test-tools
        timeout-minutes: 15
      - uses: ./.github/actions/pull
        with:
          images: debian:13-slim debian:forky-slim debian:sid-slim
      - run: invoke test --full --only "tests/end_to_end/test_$TESTS.py"
        timeout-minutes: 320
      - if: failure()
        uses: ./.github/actions/keep-logs
        with:
          name: ${{ matrix.tests }}
