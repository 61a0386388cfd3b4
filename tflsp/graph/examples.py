"""Spells the small graphs of the transforms' examples, a node a line."""

FLOAT = "type: DT_FLOAT"
INT = "type: DT_INT32"


def line(name: str, op: str, *inputs: str, device: str = "", **attrs: str) -> str:
    """Each attr's value is the text inside its `value { }`."""
    fields = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{source}"' for source in inputs)]
    fields += [f'device: "{device}"'] * bool(device)
    fields += [f'attr {{ key: "{key}" value {{ {attrs[key]} }} }}' for key in sorted(attrs)]
    return f"node {{ {' '.join(fields)} }}\n"


def shape(*sizes: int) -> str:
    return "shape { " + "".join(f"dim {{ size: {size} }} " for size in sizes) + "}"


def placeholder(name: str, *sizes: int) -> str:
    return line(name, "Placeholder", dtype=FLOAT, **({"shape": shape(*sizes)} if sizes else {}))


def integer_constant(name: str, value: int) -> str:
    return line(name, "Const", dtype=INT, value=f"tensor {{ dtype: DT_INT32 int_val: {value} }}")
