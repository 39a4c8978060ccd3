# Checks a pull request with the make targets that a contributor runs. It can only read, and has no secrets.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  # Nothing is compiled twice here, so what would speed up a second build only costs time.
  CARGO_INCREMENTAL: "0"

jobs:
  # hack/tools installs Debian 12's packages, so these run as root in a container of that system.
  debian:
    name: make ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: lint}
          - {target: test}
          # The nodes need namespaces and cgroups of their own, and disks that are not overlays.
          - {target: test-cluster ARGS=--core, options: --privileged --cgroupns host --volume /var/tmp}
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      # The tests kill parent processes, and --init reaps the orphans.
      options: --init ${{ matrix.options }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/rust
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3
        with:
          init-shell: none
          generate-run-shell: false
      - name: Let git read a checkout that belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make ${{ matrix.target }}

  # What a newcomer runs, on machines with none of the development tools.
  desktop:
    name: make ${{ matrix.target }} on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
        target: [try, install-check PROFILE=dev]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: make ${{ matrix.target }}
      - name: Check that the demo falls back to local mode
        if: matrix.target == 'try'
        run: make demo
