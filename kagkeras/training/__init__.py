"""The fit loop, its loader and its small parameter objects."""
