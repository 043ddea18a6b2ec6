"""``python -m kagkeras``."""

from kagkeras.cli import run

raise SystemExit(run())
