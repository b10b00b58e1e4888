"""The training loop, sharded tables and checkpoints, and the trainers that use them."""
