"""A language model as a judge: prompts, client, stored answers and their calibration."""
