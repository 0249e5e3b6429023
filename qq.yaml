setup:
  - python3 -I bin/prepare.py --dev
  - .venv/bin/python -P tests/support/supplies.py
checks:
  - .venv/bin/ruff check .
  - .venv/bin/ruff format --check .
  - .venv/bin/mypy
  - .venv/bin/lint-imports
  - tests/run
