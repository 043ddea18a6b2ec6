"""``python -m kagkeras``."""

from kagkeras.cli import main

raise SystemExit(main())
