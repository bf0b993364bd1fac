"""How Relax sees shapes."""
