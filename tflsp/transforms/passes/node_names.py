"""Transforms that rename nodes."""

import string
from collections.abc import Iterator, Mapping
from itertools import count

from tflsp.edit.draft import DraftBody
from tflsp.edit.following import rename_nodes
from tflsp.errors import TflspError
from tflsp.graph import examples
from tflsp.graph.op_kinds import VARIABLE_OPS
from tflsp.graph.references import VALID_NAME, source_name, with_new_name
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.wording import counted_names, inside_function
from tflsp.transforms.arguments import Argument
from tflsp.transforms.definition import Example, Job, Transform
from tflsp.transforms.selection import FUNCTION, chosen_bodies, every_node

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase


def _node_name(text: str) -> str:
    if not VALID_NAME.fullmatch(text):
        raise ValueError(
            'must start with a letter, a digit or ".", and go on with those, "_", "-" or "/"'
        )
    return text


def _scope_name(text: str) -> str:
    return text and _node_name(text).rstrip("/")


def _rename(job: Job, body: DraftBody, names: Mapping[str, str]) -> None:
    indexed = body.indexed()
    taken = (indexed.by_name.keys() | indexed.arguments.keys()) - names.keys()
    for old, new in names.items():
        if new in taken:
            where = inside_function(body.name)
            raise TflspError(f"cannot rename {quoted(old)}{where}: {quoted(new)} exists already")
        taken.add(new)
    rename_nodes(job.draft, body, names)
    job.keeps_shapes = True
    if not body.in_function:
        job.given_inputs = [with_new_name(spelling, names) for spelling in job.given_inputs]
        job.given_outputs = [with_new_name(spelling, names) for spelling in job.given_outputs]
        variables = [old for old in names if indexed.by_name[old].op in VARIABLE_OPS]
        if variables and not any(node.op.startswith("Restore") for node in every_node(job)):
            job.note(
                f"renamed {counted_names(variables, 'variable')}: a checkpoint keeps the old names,"
                " and this graph has no restore op that maps them"
            )


def _rename_node(job: Job) -> None:
    old, new = job.arguments["old_node_name"], job.arguments["new_node_name"]
    chosen = chosen_bodies(job)
    bodies = [body for body in chosen if old in body.indexed().by_name]
    if not bodies:
        names = {node.name for body in chosen for node in body.nodes}
        job.note(f"no node is named {quoted(old)}{did_you_mean(old, names)}")
    elif old == new:
        job.note("the old and the new name are the same")
        return
    for body in bodies[:1] if job.draft.body in bodies else bodies:
        _rename(job, body, {old: new})
        job.changed(f"renamed {quoted(old)} to {quoted(new)}{inside_function(body.name)}")


def _rename_scope(job: Job) -> None:
    old, new = job.arguments["old_scope_name"].rstrip("/"), job.arguments["new_scope_name"]
    if old == new:
        job.note("the old and the new scope are the same")
        return
    moved: list[str] = []
    for body in chosen_bodies(job):
        names = {
            name: "/".join(filter(None, (new, name[len(old) + 1 :] if old else name)))
            for name in body.indexed().by_name
            if not old or name.startswith(f"{old}/") or (new and name == old)
        }
        if names:
            _rename(job, body, names)
            moved += names
    if moved:
        job.changed(f"moved {counted_names(moved)} to {quoted(new) if new else 'the top scope'}")
    else:
        scopes = {scope for node in every_node(job) for scope in _scopes_of(node.name)}
        job.note(f"no node is in the scope {quoted(old)}{did_you_mean(old, scopes)}")


def _scopes_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def _obfuscate(job: Job) -> None:
    endpoints = set(map(source_name, (*job.inputs, *job.outputs)))
    renamed: list[str] = []
    for body in job.draft.bodies:
        indexed = body.indexed()
        kept = set() if body.in_function else endpoints
        reserved = kept | indexed.unresolved | indexed.arguments.keys()
        if body.function is not None:
            reserved |= {result.name for result in body.function.signature.output_arg}
        short = (name for name in map(_in_base_62, count()) if name not in reserved)
        names = {name: next(short) for name in indexed.by_name if name not in kept}
        names = {old: new for old, new in names.items() if old != new}
        _rename(job, body, names)
        renamed += names
    if not renamed:
        job.note("no name is left to shorten")
        return
    job.changed(f"renamed {counted_names(renamed)}")
    if not endpoints and not (job.draft.meta and job.draft.meta.signature_def):
        job.note("no inputs or outputs were given, so no node kept its name")


def _in_base_62(number: int) -> str:
    higher, last = divmod(number, len(_DIGITS))
    return (_in_base_62(higher) if higher else "") + _DIGITS[last]


_LAYER = (
    examples.placeholder("x")
    + examples.node("layer/square", "Square", "x", T=examples.FLOAT)
    + examples.node("layer/relu", "Relu", "layer/square", T=examples.FLOAT)
    + examples.node("y", "Neg", "layer/relu:0", T=examples.FLOAT)
)

RENAME_NODE = Transform(
    "rename_node",
    "Rename a node, and every reference to it.",
    _rename_node,
    Example("rename_node(old_node_name=layer/relu, new_node_name=features)", _LAYER),
    (
        Argument("old_node_name", "the present name", required=True),
        Argument("new_node_name", "a name that no node has", _node_name, required=True),
        FUNCTION,
    ),
    details="If the top level has no such node, it is renamed in each function that has one.",
)
RENAME_SCOPE = Transform(
    "rename_scope",
    "Rename every node in a name scope, and every reference to them.",
    _rename_scope,
    Example("rename_scope(old_scope_name=layer, new_scope_name=encoder/block1)", _LAYER),
    (
        Argument("old_scope_name", 'the present scope; `""` for every node', required=True),
        Argument("new_scope_name", 'the new one; `""` to drop it', _scope_name, required=True),
        FUNCTION,
    ),
    details="A node that is named like the scope itself, as a variable is, moves with it."
    " Checkpoint keys are constants of the restore op, so the checkpoint still loads.",
)
OBFUSCATE_NAMES = Transform(
    "obfuscate_names",
    "Give every node but the inputs and outputs a short, meaningless name.",
    _obfuscate,
    Example("obfuscate_names", _LAYER, ("x",), ("y",)),
    details="Signatures keep their keys. Comments, debug information, function names and"
    " checkpoint keys stay as they are.",
)
