"""Evidence that an entity is a placeholder, an unresolved reference or a literal."""
