"""Training and scoring of the paper's model, for `--method aeke`."""
