"""Proposed corrections of flagged triples."""
