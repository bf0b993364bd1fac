# What to do about a blocker, where both importers leave the user the same ways out.
hints:
  If: give both branches results of one rank, or export a model for each branch
  Loop: >
    a Loop is unrolled where its trip count, or a test such as i < 64 in its condition, has a bound
    and that takes at most 20,000 nodes; otherwise export the body alone and loop around it
  Scan: >
    a Scan is unrolled where its length has a bound and that takes at most 20,000 nodes;
    otherwise export the body alone and loop around it
  ? SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    SequenceMap SplitToSequence ConcatFromSequence Optional OptionalGetElement OptionalHasElement
  : >
    sequences and optionals are resolved only where their contents are known beforehand; export
    the model with tensors for inputs and outputs
  ai.onnx.ml.ZipMap: >
    TVM has no maps; get the scores as a tensor, with --rules default,tensor-outputs
  ? ai.onnx.ml.CastMap ai.onnx.ml.CategoryMapper ai.onnx.ml.DictVectorizer ai.onnx.ml.LabelEncoder
    ai.onnx.ml.OneHotEncoder RegexFullMatch StringConcat StringNormalizer StringSplit
    TfIdfVectorizer
  : TVM has no strings or maps; turn them into numbers outside the model
  ? ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor ai.onnx.ml.SVMClassifier
    ai.onnx.ml.SVMRegressor ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier
    ai.onnx.ml.TreeEnsembleRegressor
  : >
    for labels that are strings, pass --rules default,tensor-outputs; otherwise export it as tensor
    ops, with a converter such as Hummingbird
  Pad: make the axes constant
  MaxUnpool: make output_shape constant, or take it from the shape of a tensor
  Col2Im: make image_shape and block_shape constant
  CenterCropPad: make the shape constant
  ? Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
  : >
    TVM cannot draw new random numbers on each run: export the model in evaluation mode, or make
    the noise an input, with --rules default,random-as-inputs
  CumProd LogCumSumExp Det Unique: compute it outside the model, and cut there with --outputs
  BitCast: reinterpret the bytes outside the model, with numpy's view
  QuantizeLinear: >-
    TVM has no types below 8 bits and no small floats, so such a tensor must go straight into a
    DequantizeLinear, with saturate=1
  DequantizeLinear: >-
    TVM has no bfloat16, no types below 8 bits and no small floats, so such a tensor must be a
    weight or come straight from a QuantizeLinear
  DequantizePacked: store the weight in a format without a codebook, such as gguf:q4_0 or gguf:q4_k
  LSTM GRU RNN: >
    a recurrent layer is unrolled where its length has a bound and that takes at most 20,000
    nodes; otherwise run the sequence in pieces, passing the state on, or pin only the batch and
    let Relay loop over it, with --target relay
  DFT: make dft_length and the axis constant
  STFT: make frame_step and frame_length constant
  HannWindow HammingWindow BlackmanWindow: make the size constant, or take it from the shape of a tensor
  MelWeightMatrix: make its operands constant, or store the matrix as a weight
  Resize Upsample: >
    make the scales or the sizes constant, or compute the sizes from the shapes of tensors
  AffineGrid: make the size constant, or take it from the shape of a tensor
  RoiAlign: with mode max, give a sampling_ratio above 0
  NonMaxSuppression: >
    give it a constant iou_threshold below 1, or cut the model before it with --outputs and
    suppress the boxes in your own code
  ImageDecoder: decode the image in your own code, and give the model its pixels
