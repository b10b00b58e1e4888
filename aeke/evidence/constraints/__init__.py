"""Constraints that a graph nearly always satisfies, mined or given, and their exceptions."""
