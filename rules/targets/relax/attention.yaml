# Attention is missing: the converter of that name is for com.microsoft's op.
ops: {}
