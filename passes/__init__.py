"""Rules that take an algorithm. Rule files name them as `module.rule-name`."""
