"""Shapes and dynamic dims, said in the ways that the importers can follow."""
