name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # For nvcc. The runner has no GPU, so the CUDA tests are compiled and reported as skipped.
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -qq git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Get clang-tidy 22, which Ubuntu 24.04 lacks
        run: |
          micromamba create --yes --quiet --prefix /opt/clang --channel conda-forge clang-tools=22 clang-22
          ln -s /opt/clang/bin/clang-tidy-22 /usr/local/bin
      - run: bash .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: /bin/bash dev test # The system's own bash.
      - name: Check that an installed wheel finds its library, and shares torch's OpenMP
        run: |
          build/venv/bin/python -m pip install .
          build/venv/bin/python -m lanefuse
          build/venv/bin/python -c "import lanefuse, torch; x = torch.ones(1024, 1024); lanefuse.cumsum(x + x)"
