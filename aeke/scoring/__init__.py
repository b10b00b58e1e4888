"""Score tables: confidences, flags, kinds and reasons, for a graph and for new facts."""
