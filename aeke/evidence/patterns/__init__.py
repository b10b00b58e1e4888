"""Groups of triples that a curator can judge with one verdict, whatever their scores."""
