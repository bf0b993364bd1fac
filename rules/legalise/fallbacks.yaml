# Tried last, on a node that no rule for its op has mended.
- pass: widening.compute-in-wider-dtype
- include: functions.yaml
- pass: signatures.use-later-version
