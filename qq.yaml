setup:
  - python3 -I bin/prepare.py --dev
checks:
  - .venv/bin/ruff check .
  - .venv/bin/ruff format --check .
  - .venv/bin/mypy
  - .venv/bin/lint-imports
  # Only the tests that need no pinned tool, and so start no sandbox of their own. CI runs them all.
  - .venv/bin/python -m pytest --quiet -p unpinned
