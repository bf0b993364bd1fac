"""Indexing and linear algebra."""
