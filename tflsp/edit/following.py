"""Makes every reference follow a node that is renamed, replaced or removed.

References are inputs, `loc:@`, a function's results, and the mentions in a meta graph.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

from tflsp.edit.draft import Draft, DraftBody
from tflsp.graph.node_building import changed
from tflsp.graph.reference_fields import rewrite_node_references
from tflsp.graph.references import (
    COLOCATION_ATTR,
    COLOCATION_PREFIX,
    Reference,
    colocations,
    parse_reference,
    source_name,
    with_new_name,
)
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto

Visit = Callable[[str], str | None]


def visit_mentions(meta: Proto, visit: Visit) -> list[str]:
    return rewrite_node_references(meta, lambda name, usage: visit(name))


def captured_constants(meta: Proto | None) -> list[str]:
    objects = () if meta is None else meta.object_graph_def.nodes
    return [saved.constant.operation for saved in objects if saved.HasField("constant")]


def rename_nodes(draft: Draft, body: DraftBody, names: Mapping[str, str]) -> None:
    """Rename all at once, so names may be swapped. A function's arguments may be among them."""
    former = {new: body.former_names.pop(old, old) for old, new in names.items() if old != new}
    body.former_names.update(former)
    body.rewrite(lambda node: changed(node, name=names[node.name]) if node.name in names else node)
    if body.function is not None:
        for argument in body.function.signature.input_arg:
            argument.name = names.get(argument.name, argument.name)
    redirect_nodes(draft, body, names)


def redirect_nodes(draft: Draft, body: DraftBody, names: Mapping[str, str]) -> None:
    """What referred to a key refers to its value instead, with the same port. No node goes."""
    in_function = body.in_function

    def follow(node: Node) -> Node:
        inputs = [with_new_name(spelling, names, in_function) for spelling in node.inputs]
        if tuple(inputs) != node.inputs:
            node = changed(node, inputs=tidy_inputs(inputs))
        return _recolocated(node, names, names.get)

    body.rewrite(follow)
    _visit_outside(draft, body, lambda spelling: with_new_name(spelling, names, in_function))


def replace_tensors(draft: Draft, body: DraftBody, replacements: Mapping[Reference, str]) -> None:
    """What used a key uses its value, an input's spelling, instead. Chains are not followed.

    Keys are as `parse_reference` gives them: `Reference("a", 1)` for `a:1`, and
    `Reference("a", is_control=True)` for `^a` and for mentions of the node itself.
    """
    in_function = body.in_function

    def replaced(spelling: str) -> str:
        return replacements.get(parse_reference(spelling, in_function), spelling)

    def follow(node: Node) -> Node:
        inputs = tuple(map(replaced, node.inputs))
        return node if inputs == node.inputs else changed(node, inputs=tidy_inputs(inputs))

    def mention(spelling: str) -> str:
        if ":" not in spelling and not in_function:
            return source_name(replaced(f"^{spelling}"))
        found = replaced(spelling)
        # A meta graph takes a bare name for the node, not for its first output.
        return found if in_function or ":" in found else f"{found}:0"

    body.rewrite(follow)
    _visit_outside(draft, body, mention, lambda name: source_name(replaced(f"^{name}")))


def forget_nodes(draft: Draft, body: DraftBody, names: Collection[str]) -> list[str]:
    """Drop `loc:@` and mentions of removed nodes. Returns what the meta graph lost."""
    body.rewrite(lambda node: _recolocated(node, names, lambda name: None))
    if body.in_function or draft.meta is None:
        return []
    return visit_mentions(
        draft.meta, lambda spelling: None if source_name(spelling) in names else spelling
    )


def names_used_outside(draft: Draft, body: DraftBody) -> set[str]:
    """The nodes that a function returns, or that the meta graph mentions."""
    names = set()

    def note(spelling: str) -> str:
        names.add(source_name(spelling, body.in_function))
        return spelling

    _visit_outside(draft, body, note)
    return names


def tidy_inputs(inputs: Iterable[str]) -> list[str]:
    """Data inputs first, then each control input once."""
    inputs = list(inputs)
    controls = dict.fromkeys(spelling for spelling in inputs if spelling.startswith("^"))
    return [spelling for spelling in inputs if spelling not in controls] + list(controls)


def _visit_outside(
    draft: Draft, body: DraftBody, visit: Visit, visit_control: Visit | None = None
) -> None:
    if body.function is not None:
        results = (body.function.ret, visit), (body.function.control_ret, visit_control or visit)
        for spellings, respell in results:
            spellings.update({key: respell(spelling) for key, spelling in spellings.items()})
    elif draft.meta is not None:
        visit_mentions(draft.meta, visit)


def _recolocated(
    node: Node, names: Collection[str], successor: Callable[[str], str | None]
) -> Node:
    moved = {index: successor(name) for index, name in colocations(node) if name in names}
    if not moved:
        return node
    value = node.attrs[COLOCATION_ATTR].without_tensor_data
    entries = dict(enumerate(value.list.s))
    for index, name in moved.items():
        if name is None:
            del entries[index]
        else:
            entries[index] = (COLOCATION_PREFIX + name).encode()
    value.list.s[:] = dict.fromkeys(entries.values())
    return changed(node, attrs={COLOCATION_ATTR: value if entries else None})
