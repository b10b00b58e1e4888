"""Counted features of a triple, computed on the graph without that triple."""
