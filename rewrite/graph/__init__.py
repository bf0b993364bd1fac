"""The working graph: its types, the one editor, and shape inference."""
