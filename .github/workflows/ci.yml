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

jobs:
  ci:
    # From 24.04 on, AppArmor keeps user namespaces from the tests that run as an ordinary user.
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    # `.ci/run` wants Debian and root. Its tests start Podman, which takes privileges and a real file system.
    container:
      image: rust:1.95-bookworm
      options: --privileged
      volumes: [/var/lib/containers, /tmp]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-venv python3-pip python3-dev
      - run: bash .ci/run
