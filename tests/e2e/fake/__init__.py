"""Tests that need no real guest. The docstring of harness.py says which those are."""
