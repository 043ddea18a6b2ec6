"""Readers for the files that tables point to."""
