"""Recipes score batches."""
