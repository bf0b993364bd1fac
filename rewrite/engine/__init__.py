"""Rules and targets: how they are read, matched and driven over a graph."""
