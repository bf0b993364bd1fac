# Neither importer gets any of these right.
hints:
  DFT: Make dft_length and the axis constant.
  STFT: Make frame_step and frame_length constant.
  HannWindow HammingWindow BlackmanWindow: Make the size constant, or take it from the shape of a tensor.
  MelWeightMatrix: Make its operands constant, or store the matrix as a weight.
