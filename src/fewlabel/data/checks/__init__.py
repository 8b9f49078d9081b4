"""Copies, leaks and whatever else would spoil a result."""
