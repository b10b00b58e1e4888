"""The stored verdicts, and their effect on a version's tables."""
