"""Relighting a picture: tones change, and the result has the input's dtype."""
