"""Combine the evidence of all sources into scores, and decide which triples to flag."""
