# Tried last, on a node that no rule for its op has mended.
- pass: signatures.use-later-version
