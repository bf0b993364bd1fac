"""Small steps that the passes of several families share. There are no rules here."""
