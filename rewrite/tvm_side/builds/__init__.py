"""A model on its way to a library: one class for Relax, and one for Relay."""
