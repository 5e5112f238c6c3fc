"""Hides NumPy."""

raise ImportError("these tests do without NumPy")
