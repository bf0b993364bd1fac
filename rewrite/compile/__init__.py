"""From a rewrite to a checked library."""
