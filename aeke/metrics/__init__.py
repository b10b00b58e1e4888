"""Evaluation metrics, and logistic regression."""
