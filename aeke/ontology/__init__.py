"""The rules that a graph should satisfy: read from an ontology, or mined."""
