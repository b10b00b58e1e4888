"""Evidence sources: each reports a log likelihood ratio of error for some triples."""
