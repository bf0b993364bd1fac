"""Rule sets, rules and targets, as YAML."""
