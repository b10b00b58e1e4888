"""The prepared graph as arrays, its indexes, and samplers over it."""
