"""Keep a workspace up to date with a changing graph: refresh, gates, history and scheduling."""
