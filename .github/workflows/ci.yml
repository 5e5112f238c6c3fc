name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

# Both images are Debian 12 with Rust. tools/setup installs all else.
jobs:
  # The image has little, so this fails if a quick test comes to need more than it may.
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container:
      image: rust:1.95-slim-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
      - run: tools/test quick

  full:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # Some tests make namespaces, mount images and trace processes.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
      # The checkout belongs to the runner's user, and the tests run git in it as root.
      - run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
