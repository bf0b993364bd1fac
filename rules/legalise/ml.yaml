version: 1
doc: No importer has the ops of ai.onnx.ml. Where ONNX leaves room, these follow onnxruntime.
helpers:
  # There are as many features as axis 1 is long, but they take turns through the flattened tensor.
  by_feature(x, count): >
    x if rank(x) <= 2 or count == 1 or static(x, -1) and dim(x, -1) == count
    else reshape(x, [dim(x, 0) * prod(shape(x)[2:]), count])

rules:
  - name: scaler-as-arithmetic
    doc: No importer has Scaler.
    stage: legalise
    match: ai.onnx.ml.Scaler(x, offset=offset, scale=scale)
    replace: |
      wide = x if dtype(x) == 'float64' else cast(x, 'float32')
      reshape(cast((by_feature(wide, len(scale)) - offset) * scale, 'float32'), shape(x))
    exactness: close
    examples:
      fires:
        - '(float[n,2] x) => (y) { y = ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5, 3.0]>(x) }'
        - '(float[n,2,1] x) => (y) { y = ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5, 3.0]>(x) }'

  - name: binarizer-as-comparison
    doc: No importer has Binarizer.
    stage: legalise
    match: ai.onnx.ml.Binarizer(x, threshold=threshold)
    replace: cast((x if is_float(x) else cast(x, 'float32')) > threshold, x)
    exactness: exact
    examples:
      fires:
        - '(float[n,2] x) => (y) { y = ai.onnx.ml.Binarizer<threshold = 0.5>(x) }'

  - name: normalizer-as-division
    doc: No importer has Normalizer. A row whose norm is 0 stays as it is.
    stage: legalise
    match: ai.onnx.ml.Normalizer(x, norm=norm)
    when: rank(x) in (1, 2)
    replace: |
      rows = cast(x, 'float32')
      last = [rank(x) - 1]
      norms = (ReduceMax(rows, last) if norm == 'MAX' else ReduceSum(Abs(rows), last) if norm == 'L1'
               else Sqrt(ReduceSum(rows * rows, last)))
      rows / Where(Abs(norms) <= 0, 1, norms)
    exactness: close
    examples:
      fires:
        - '(float[n,3] x) => (y) { y = ai.onnx.ml.Normalizer(x) }'
        - '(int64[n,2] x) => (y) { y = ai.onnx.ml.Normalizer<norm = "L2">(x) }'

  - name: imputer-as-where
    doc: No importer has Imputer.
    stage: legalise
    match: >
      ai.onnx.ml.Imputer(x, imputed_value_floats=optional(floats), replaced_value_float=old_float,
                         imputed_value_int64s=optional(ints), replaced_value_int64=old_int)
    when:
      - (floats if is_float(x) else ints) is not None
      - rank(x) >= 1 and len(floats or ints) in (1, dim(x, min(rank(x) - 1, 1)))
    replace: |
      old, new = [old_float, floats] if is_float(x) else [old_int, ints]
      rows = by_feature(x, len(new))
      reshape(Where(IsNaN(rows) if old != old else Equal(rows, old), new, rows), shape(x))
    exactness: exact
    examples:
      fires:
        - >
          (int64[n,2] x) => (y) {
            y = ai.onnx.ml.Imputer<imputed_value_int64s = [7, 8], replaced_value_int64 = 1>(x) }

  - name: feature-extractor-as-gather
    doc: No importer has ArrayFeatureExtractor.
    stage: legalise
    match: ai.onnx.ml.ArrayFeatureExtractor(x, indices)
    replace: Gather(x if rank(x) > 1 else Unsqueeze(x, [0]), reshape(indices, [size(indices)]), axis=-1)
    exactness: exact
    examples:
      fires:
        - '(float[n,3] x, int64[2] i) => (y) { y = ai.onnx.ml.ArrayFeatureExtractor(x, i) }'

  - name: one-hot-encoder-by-comparison
    doc: No importer has OneHotEncoder.
    stage: legalise
    match: ai.onnx.ml.OneHotEncoder(x, cats_int64s=categories, zeros=_)
    when: all(a != b for a, b in zip(sorted(categories), sorted(categories)[1:]))
    replace: cast(Equal(Unsqueeze(cast(x, 'int64'), [rank(x)]), categories), 'float32')
    exactness: exact
    examples:
      fires:
        - '(int64[n] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s = [2, 0, 5]>(x) }'

  - pass: ml.classical.linear-model-as-matmul
  - pass: ml.classical.encode-labels-by-comparison
  - pass: ml.classical.count-ngrams-by-comparison
  - pass: ml.trees.walk-trees-by-gather
  - pass: ml.support_vectors.support-vectors-as-matmul
