# Sizes that depend on the data: padded to an upper bound, and cut to size at the outputs.
- pass: nn.suppression.limit-suppression-to-what-is-read
- pass: bounded.sweep.pad-data-dependent-sizes
- pass: nn.suppression.cap-suppression-limit
