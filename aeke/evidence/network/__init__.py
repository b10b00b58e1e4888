"""The detector network: its training examples, its fit, and its evidence."""
