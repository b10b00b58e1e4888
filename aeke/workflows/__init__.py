"""The workflows behind the commands: the stage list, settings, exports and curation."""
