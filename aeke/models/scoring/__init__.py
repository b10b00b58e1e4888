"""Scoring functions for link prediction."""
