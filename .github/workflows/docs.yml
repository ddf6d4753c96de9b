name: Manual

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install ".[dev]"
      - run: sphinx-build -W docs docs/_build/html
      - uses: actions/upload-artifact@v6
        with:
          name: manual
          path: docs/_build/html
