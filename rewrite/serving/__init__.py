"""The public InferenceSession: the runtime, with `compile` and a cache before it."""
