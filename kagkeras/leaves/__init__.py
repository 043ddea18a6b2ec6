"""Classify photos whose labels are unreliable."""
