"""Commands on files and folders, and the rules for what they may replace."""
