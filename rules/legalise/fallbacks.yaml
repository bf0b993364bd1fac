# Tried last, on a node that no rule for its op has mended.
- pass: general.widening.compute-in-wider-dtype
- include: functions.yaml
- pass: general.signatures.use-later-version
