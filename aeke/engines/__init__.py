"""Execution engines: SQL on DuckDB or Spark, and parallel calls in this process or on Ray."""
