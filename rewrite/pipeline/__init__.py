"""One rewrite: its options, its stages and its record."""
