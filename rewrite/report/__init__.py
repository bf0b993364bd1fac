"""The HTML report of a rewrite, and the reference of all rules."""
