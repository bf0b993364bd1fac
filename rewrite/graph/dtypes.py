"""Element types. We name them as numpy does; "" is unknown."""

# In the order of TensorProto.DataType, from 1.
BITS = {
    "float32": 32, "uint8": 8, "int8": 8, "uint16": 16, "int16": 16, "int32": 32, "int64": 64,
    "string": 0, "bool": 8, "float16": 16, "float64": 64, "uint32": 32, "uint64": 64,
    "complex64": 64, "complex128": 128, "bfloat16": 16, "float8e4m3fn": 8, "float8e4m3fnuz": 8,
    "float8e5m2": 8, "float8e5m2fnuz": 8, "uint4": 4, "int4": 4, "float4e2m1": 4, "float8e8m0": 8,
    "uint2": 2, "int2": 2, "float6e2m3": 6, "float6e3m2": 6,
}  # fmt: skip
CODES = {name: code for code, name in enumerate(BITS, 1)}
NAMES = {code: name for name, code in CODES.items()}

FLOATS = frozenset({"float16", "float32", "float64"})
SIGNED = frozenset({"int8", "int16", "int32", "int64"})
UNSIGNED = frozenset({"uint8", "uint16", "uint32", "uint64"})
INTS = SIGNED | UNSIGNED
PLAIN = FLOATS | INTS | {"bool"}  # what numpy holds as it is
GROUPS = {"floats": FLOATS, "signed": SIGNED, "unsigned": UNSIGNED, "ints": INTS, "plain": PLAIN}


def from_schema(type_string: str) -> str:
    """`tensor(double)` is float64. Sequences and the like keep ONNX's name."""
    if not type_string.startswith("tensor("):
        return type_string
    name = type_string[len("tensor(") : -1]
    return {"float": "float32", "double": "float64"}.get(name, name)


def is_float(dtype: str) -> bool:
    return "float" in dtype and dtype in BITS


def int_range(dtype: str) -> tuple[int, int]:
    bits = BITS[dtype]
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
