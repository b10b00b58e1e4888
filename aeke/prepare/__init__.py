"""The SQL that converts statements to shards."""
