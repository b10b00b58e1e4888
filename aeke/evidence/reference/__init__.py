"""Evidence from a second graph: linking its entities, aligning its relations, and comparing."""
