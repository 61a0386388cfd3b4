"""How nodes name each other."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, Protocol

from tflsp.syntax.nodes import Attrs, Node
from tflsp.syntax.schema import Proto, protos

COLOCATION_ATTR = "_class"
COLOCATION_PREFIX = "loc:@"

_NAME_PART = r"[A-Za-z0-9.][A-Za-z0-9._/-]*+"
VALID_NAME = re.compile(rf"{_NAME_PART}(?:>{_NAME_PART})*+")
VALID_ATTR_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_PORT = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)


class Reference(NamedTuple):
    """A parsed input: `name`, `name:1` or `^name`; in a function, `argument` or `name:output:1`."""

    node: str
    port: int = 0
    is_control: bool = False
    output: str | None = None


class _HasAttrs(Protocol):
    attrs: Attrs


@lru_cache(maxsize=1 << 14)
def parse_reference(input_name: str, in_function: bool = False) -> Reference:
    """Return the parts of an input. For a node's input, use `Body.parse_input`."""
    if ":" in input_name:
        numbered = _PORT.fullmatch(input_name)
        name, port = (numbered[1], int(numbered[2])) if numbered else (input_name, 0)
        if in_function and ":" in name:
            name, _, output = name.partition(":")
            return Reference(name, port, output=output)
        if numbered:
            return Reference(name, port)
    if input_name.startswith("^"):
        return Reference(input_name[1:], is_control=True)
    return Reference(input_name)


def source_name(input_name: str, in_function: bool = False) -> str:
    """Return the node's name in an input. For a node's input, use `Body.producer_name`."""
    if ":" in input_name or input_name[:1] == "^":
        return parse_reference(input_name, in_function).node
    return input_name


def with_port(name: str) -> str:
    """Return a top-level tensor's name with its port: `x:0` for `x`."""
    reference = parse_reference(name)
    return f"{reference.node}:{reference.port}"


def is_control_input(text: str) -> bool:
    """Return whether an input is written as `^name`."""
    return text.startswith("^")


def data_inputs(node: Node) -> list[str]:
    """Return a node's inputs without its control inputs."""
    return [input_name for input_name in node.inputs if not input_name.startswith("^")]


def control_inputs(*nodes: Node) -> list[str]:
    """Return the control inputs of the nodes, each with its `^`."""
    return [
        input_name for node in nodes for input_name in node.inputs if input_name.startswith("^")
    ]


def with_new_name(input_name: str, names: Mapping[str, str], in_function: bool = False) -> str:
    """Return a reference with its node's new name, and its `^` or port as they were."""
    name = source_name(input_name, in_function)
    return input_name.replace(name, names[name], 1) if name in names else input_name


def unused_name(stem: str, *taken: Container[str]) -> str:
    """Return `stem`, or `stem_1` and so on if that is taken."""
    name, number = stem, 0
    while any(name in names for names in taken):
        number += 1
        name = f"{stem}_{number}"
    return name


def colocations(node: _HasAttrs) -> tuple[tuple[int, str], ...]:
    """Return each node named by `loc:@`, with its index in the attr's list."""
    attr = node.attrs.get(COLOCATION_ATTR)
    return () if attr is None else _colocations(attr.wire)


@lru_cache(maxsize=1 << 12)
def _colocations(wire: bytes) -> tuple[tuple[int, str], ...]:
    entries = (entry.decode(errors="replace") for entry in protos.AttrValue.FromString(wire).list.s)
    return tuple(
        (index, entry.removeprefix(COLOCATION_PREFIX))
        for index, entry in enumerate(entries)
        if entry.startswith(COLOCATION_PREFIX)
    )


def rewritten_colocations(node: _HasAttrs, new_name: Callable[[str], str | None]) -> Proto | None:
    """Return the node's `_class` with each `loc:@` renamed, or dropped where `new_name` gives None.

    The result is None if no entry is left.
    """
    value = node.attrs[COLOCATION_ATTR].without_tensor_data
    names = {index: new_name(name) for index, name in colocations(node)}
    if tuple(names.items()) != colocations(node):
        entries = dict(enumerate(value.list.s))
        entries |= {i: name and (COLOCATION_PREFIX + name).encode() for i, name in names.items()}
        value.list.s[:] = dict.fromkeys(entry for entry in entries.values() if entry is not None)
    return value if value.list.s else None


def without_colocations(node: _HasAttrs, is_gone: Callable[[str], bool]) -> Proto | None:
    """Return the node's `_class` without the entries for those nodes; None if nothing is left."""
    return rewritten_colocations(node, lambda name: None if is_gone(name) else name)


def named_functions(node: _HasAttrs) -> tuple[tuple[str, str], ...]:
    """Return (attr key, function name) for each function in the node's attrs.

    A function that is itself an attr of function `f` has a key such as `f.fn`.
    """
    return _named_functions(node.attrs.wire)


@lru_cache(maxsize=1 << 14)
def _named_functions(wire: bytes) -> tuple[tuple[str, str], ...]:
    return tuple(_functions_in(protos.NodeDef.FromString(wire).attr, ""))


def _functions_in(attrs: Mapping[str, Proto], prefix: str) -> Iterator[tuple[str, str]]:
    for key in sorted(attrs):
        for function in (attrs[key].func, *attrs[key].list.func):
            if function.name:
                yield prefix + key, function.name
                yield from _functions_in(function.attr, f"{prefix}{key}.")
