# LinearAttention and the gated activations are left to their bodies in the spec.
- pass: nn.attention.lower-attention
- pass: nn.attention.lower-flex-attention
- pass: nn.attention.lower-rotary-embedding
- pass: nn.attention.lower-tensor-scatter
