"""Learning from verdicts, active sampling, and the accuracy estimate from a random sample."""
