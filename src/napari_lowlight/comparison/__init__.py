"""Score and compare models and folders."""
