"""`aeke serve`: the report over a whole workspace, for a browser on this machine."""
