# The windows are folded, or expanded into their bodies from the spec.
- pass: tensors.fourier.dft-by-matmul
- pass: tensors.fourier.stft-by-matmul
- pass: tensors.fourier.compute-mel-weights
