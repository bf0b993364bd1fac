"""Follow nodes through a rewrite."""
