"""Measure detection, link prediction and cost, and compare them with a stored baseline."""
