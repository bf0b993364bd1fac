"""One product for matmuls and convolutions: a reader of rows, a weight format and a microkernel."""
