"""Find duplicate entities and relations."""
