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
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # .ci/install-servers takes Debian's packages; Ubuntu's Chromium is a snap.
      image: python:3.11-bookworm
      # The tests attach by ptrace and mount small disks, and need an init that reaps orphans.
      options: --privileged --init --shm-size=1g
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Own the checkout, as git requires
        run: chown -R "$(id -u):$(id -g)" "$HOME" .
      - name: Allow attaching to any process of the same user
        run: |
          scope=/proc/sys/kernel/yama/ptrace_scope
          if [ -e "$scope" ]; then echo 0 > "$scope"; fi
      - run: .ci/run
