"""One module for each subject of the golden vectors, with the stored vectors beside it."""
