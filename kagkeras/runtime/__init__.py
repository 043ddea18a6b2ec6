"""Running, storing and exporting trained networks."""
