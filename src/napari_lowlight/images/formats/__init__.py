"""One module for each family of file formats. `files` chooses among them."""
