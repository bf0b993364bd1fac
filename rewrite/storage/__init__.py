"""Models on disk: reading them without their weights, and replacing them safely."""
