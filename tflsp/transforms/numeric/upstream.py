"""Running one of TensorFlow's passes on a few nodes, and putting its result in their place."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tflsp.edit.following import tidy_inputs
from tflsp.engine.client import WorkerDiedError
from tflsp.engine.protocol import TRANSFORM_GRAPH, TransformRequest
from tflsp.errors import TflspError
from tflsp.graph.node_building import changed
from tflsp.graph.order import dependency_order
from tflsp.graph.references import control_inputs, data_inputs, source_name, with_new_name
from tflsp.support.names import quoted
from tflsp.syntax.nodes import Node, node_reader
from tflsp.syntax.schema import protos
from tflsp.transforms.definition import Job
from tflsp.transforms.numeric.surgery import Surgery, reference, tensor_name

# Stands for a node outside the match. No pass computes, merges or rewrites it, as it has state.
_STAND_IN = "IdentityReaderV2"
_DEADLINE_WEIGHT = 10


class PassError(TflspError):
    """TensorFlow refused what it was given."""


def run_pass(
    job: Job,
    name: str,
    nodes: Iterable[Node],
    arguments: Mapping[str, object] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> dict[str, Node]:
    """What the pass makes of `nodes`, by name. Their inputs may name nodes that are not given."""
    graph_def = protos.GraphDef()
    for node in nodes:
        graph_def.node.add().MergeFromString(node.wire())
    given = {node.name for node in graph_def.node}
    outside = {source_name(spelling) for node in graph_def.node for spelling in node.input} - given
    for stand_in in sorted(outside):
        graph_def.node.add(name=stand_in, op=_STAND_IN)
    pairs = [f'{key}="{value}"' for key, value in (arguments or {}).items() if value is not None]
    call = f"{name}({', '.join(pairs)})"
    try:
        request = TransformRequest(graph_def.SerializeToString(), inputs, outputs, call)
        wire = job.engine.call(TRANSFORM_GRAPH, request, weight=_DEADLINE_WEIGHT)
    except WorkerDiedError as error:
        where = f" near {quoted(graph_def.node[len(given) - 1].name)}" if len(given) < 9 else ""
        raise TflspError(f"{error} in its {name} pass{where}") from None
    except TflspError as error:
        raise PassError(str(error)) from None
    read = node_reader()
    result = protos.GraphDef.FromString(wire).node
    return {node.name: read(node) for node in result if node.op != _STAND_IN}


def cut_out(surgery: Surgery, node: Node) -> Node:
    """As the passes expect a node: every attr spelled out, and no control inputs or annotations."""
    binding = surgery.binding(node)
    declared = {attr.name: attr for attr in binding.op_def.attr} if binding else {}
    attrs = {key: None for key in node.attrs if key not in declared} | {
        key: attr.default_value
        for key, attr in declared.items()
        if key not in node.attrs and attr.HasField("default_value")
    }
    # An unknown op's output has a name for a port, which the passes would take for a number.
    inputs = [
        f"{found.node}:{found.output}.{found.port}" if found.output else spelling
        for spelling in data_inputs(node)
        for found in [reference(spelling)]
    ]
    plain = changed(node, inputs=inputs, device="", attrs=attrs)
    return Node(plain.name, plain.op, plain.inputs, "", plain.attrs)


def splice(
    surgery: Surgery,
    matched: Sequence[Node],
    result: Mapping[str, Node],
    kept: Iterable[str],
    origin: Callable[[str], Node] | None = None,
) -> dict[str, Node]:
    """Replace `matched` with those nodes of `result` that the `kept` ones need. Returns them.

    A new node takes the device and the place of its `origin`, by default the last of `matched`.
    """
    old = {node.name: node for node in matched}

    def needs(name: str) -> Iterable[str]:
        return filter(result.__contains__, map(source_name, result[name].inputs))

    names = dependency_order(kept, needs)[0]
    taken = [name for name in names if name not in old and name in surgery.nodes]
    fresh = {name: surgery.fresh_name(name) for name in taken}
    placed = {}
    for name in names:
        node, model = result[name], old.get(name) or (origin(name) if origin else matched[-1])
        inputs = [_tidy(with_new_name(spelling, fresh)) for spelling in node.inputs]
        if name not in old:
            controls = [] if node.inputs else frame_anchor(surgery, matched[0])
            node = changed(node, name=fresh.get(name), inputs=tidy_inputs(inputs + controls))
        elif node.op == model.op:
            node = changed(
                model, inputs=inputs + control_inputs(model), attrs=_news(surgery, model, node)
            )
        else:
            annotations = {key: attr for key, attr in model.attrs.items() if key.startswith("_")}
            node = changed(node, inputs=inputs + control_inputs(model), attrs=annotations)
        placed[name] = surgery.put(changed(node, device=model.device), before=model.name)
    gone = [node for node in matched if node.name not in placed]
    for node in gone:
        surgery.remove(node.name)
    surgery.sweep(spelling for node in matched for spelling in node.inputs)
    return placed


def frame_anchor(surgery: Surgery, node: Node) -> list[str]:
    """The control inputs that a new constant needs in order to run where `node` does."""
    if node.name not in surgery.in_loops:
        return []
    return [f"^{reference(spelling).node}" for spelling in node.inputs[:1]]


def note_cpu_only(surgery: Surgery, nodes: Iterable[Node], ops: str) -> None:
    line = f"{ops} ops run only on a CPU, but keep their GPU device; remove_device clears it"
    if line not in surgery.job.report.notes and any("gpu" in n.device.lower() for n in nodes):
        surgery.job.note(line)


def _news(surgery: Surgery, old: Node, new: Node) -> dict[str, object]:
    """The attrs that were not merely spelled out by `cut_out`."""
    return {
        key: attr
        for key, attr in new.attrs.items()
        if key in old.attrs or attr.without_tensor_data != surgery.attr(old, key)
    }


def _tidy(spelling: str) -> str:
    """The passes write `a:0` for `a`, and `^a:1` for `^a`."""
    name, _, port = spelling.partition(":")
    if name.startswith("^") or not port:
        return name
    return tensor_name(name, int(port)) if port.isdigit() else f"{name}:{port.replace('.', ':')}"
