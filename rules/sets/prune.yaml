version: 1
doc: Remove the custom ops whose results nothing reads.
rules:
  - pass: general.cleanup.remove-dead-custom-ops
