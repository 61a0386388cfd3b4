"""The float nodes of the docs' small graphs."""

from tflsp.graph.examples import FLOAT, line, shape


def placeholder(name: str, *sizes: int, dtype: str = "DT_FLOAT") -> str:
    return line(name, "Placeholder", dtype=f"type: {dtype}", shape=shape(*sizes))


def constant(name: str, values: str, *sizes: int, dtype: str = "DT_FLOAT") -> str:
    field = {"DT_FLOAT": "float_val", "DT_INT32": "int_val"}[dtype]
    tensor = f"tensor {{ dtype: {dtype} tensor_{shape(*sizes)} {field}: [{values}] }}"
    return line(name, "Const", dtype=f"type: {dtype}", value=tensor)


def node(name: str, op: str, *inputs: str, **attrs: str | None) -> str:
    """`T` is float unless it is given."""
    given = {"T": FLOAT, **attrs}
    return line(name, op, *inputs, **{key: value for key, value in given.items() if value})


def convolution(name: str, source: str, weights: str) -> str:
    strides = "list { i: [1, 1, 1, 1] }"
    return node(name, "Conv2D", source, weights, strides=strides, padding='s: "VALID"')
