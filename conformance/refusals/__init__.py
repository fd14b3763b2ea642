"""One module for each subject of the refusal fixtures."""
