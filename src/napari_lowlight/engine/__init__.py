"""Look at the scene once, then restore tiles."""
