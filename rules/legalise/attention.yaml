# LinearAttention and the gated activations are left to their bodies in the spec.
- pass: attention.lower-attention
- pass: attention.lower-flex-attention
- pass: attention.lower-rotary-embedding
- pass: attention.lower-tensor-scatter
- pass: losses.lower-loss
