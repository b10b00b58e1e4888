"""Explanations of why a triple is suspect, for curators. They are computed for suspects only."""
