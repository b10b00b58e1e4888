"""Plant errors in a graph, and grade scores against known errors."""
