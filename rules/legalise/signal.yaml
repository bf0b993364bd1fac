# The windows are folded, or expanded into their bodies from the spec.
- pass: fourier.dft-by-matmul
- pass: fourier.stft-by-matmul
- pass: fourier.compute-mel-weights
