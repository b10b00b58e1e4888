"""Evidence from the text that a triple was extracted from."""
