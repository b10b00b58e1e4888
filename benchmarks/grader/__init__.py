"""Plant errors in a graph and grade a detector. This package imports nothing from `aeke`."""
