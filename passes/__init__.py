"""Rules that take an algorithm. Our rule files name them as `family.module.rule-name`."""
