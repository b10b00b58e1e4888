"""The HTML report of a version's findings, and the notebook view."""
