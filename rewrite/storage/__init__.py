"""Models on disk: reading them without their weights, and replacing them safely."""

EXTERNAL_DATA = ("auto", "always", "never")
