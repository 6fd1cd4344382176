repos:
  - repo: https://github.com/astral-sh/ruff-pre-commit
    rev: v0.17.8  # As in .ci/constraints.txt.
    hooks:
      - id: ruff-check
        args: [--fix]
      - id: ruff-format
