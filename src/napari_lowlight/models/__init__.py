"""Model files, the catalogue, and what `auto` chooses."""
