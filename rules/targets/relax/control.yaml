ops:
  # The importer puts all but the last op of each branch ahead of the If, so both branches run.
  If:
    attrs: then_branch else_branch
    outputs: 1000000
    empty: true
    dynamic: >
      all(shape(a) == shape(b) or not is_read(v)
          for a, b, v in zip(results(then_branch), results(else_branch), outputs))
      and (not from_dims(cond) or all(
        static(v) or shape(v) in [shape(r) for r in results(then_branch)]
        for v in tensors(then_branch) + tensors(else_branch)))
    needs:
      the importer runs both branches, and one may fail on an index or divisor meant for the other: >
        not needs_guard(then_branch, cond) and not needs_guard(else_branch, cond)
      the importer compiles both branches, and one cannot run with these shapes: >
        not fails(then_branch) and not fails(else_branch)
  BatchNormalization LayerNormalization Dropout:
    needs:
      the importer takes a tuple for the result of this op inside a branch: not is_nested(y)

hints:
  If: give both branches results of one shape, or export a model for each branch
  Loop: >
    a Loop is unrolled only where its trip count is bounded beforehand and that takes at most
    20,000 nodes; otherwise export the body alone and loop around it
  Scan: >
    a Scan is unrolled only where its length is known and that takes at most 20,000 nodes;
    otherwise export the body alone and loop around it
  ? SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    SequenceMap SplitToSequence ConcatFromSequence Optional OptionalGetElement OptionalHasElement
  : >
    sequences and optionals are resolved only where their contents are known beforehand; export
    the model with tensors for inputs and outputs
  ai.onnx.ml.ZipMap: >
    export the model without it (zipmap=False in skl2onnx), or cut before it with --outputs
  ? ai.onnx.ml.CastMap ai.onnx.ml.CategoryMapper ai.onnx.ml.DictVectorizer ai.onnx.ml.LabelEncoder
    ai.onnx.ml.OneHotEncoder RegexFullMatch StringConcat StringNormalizer StringSplit
    TfIdfVectorizer
  : TVM has no strings or maps; turn them into numbers outside the model
  ? ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor ai.onnx.ml.SVMClassifier
    ai.onnx.ml.SVMRegressor ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier
    ai.onnx.ml.TreeEnsembleRegressor
  : export it with integer labels, or as tensor ops with a converter such as Hummingbird
