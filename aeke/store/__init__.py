"""The workspace: immutable files, manifests and the log of versions."""
