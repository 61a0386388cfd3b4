"""What the TFLite converter rejects. It runs only for `check --target tflite`."""

import re
from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.analysis.targets.runtime import TFLITE
from tflsp.checks.diagnostic import Diagnostic
from tflsp.checks.rule import ModelCheck, Rule, RuleExample
from tflsp.checks.scope import bare
from tflsp.engine.protocol import ConverterRefusal, TensorFlowError
from tflsp.graph import examples
from tflsp.graph.body import Body
from tflsp.graph.model import Model
from tflsp.graph.places import Place, op_of
from tflsp.support.names import quoted
from tflsp.support.wording import as_clause, inside_function
from tflsp.syntax.nodes import Node

# The code of a rejection by the default tags. The model is then converted with its own.
OTHER_TAGS = "OTHER_TAGS"

_SELECT_OPS = "allow select TF ops (tf.lite.OpsSet.SELECT_TF_OPS in target_spec.supported_ops)"
_UNREGISTERED_OP = re.compile(r"Op type not registered '([^']+)'")
# After its reason, the converter prints the operation in MLIR's syntax.
_MLIR = re.compile(r"\nsee current operation|: %\d|\n<unknown>:0: note")
_MLIR_LOCATION = re.compile(r'<unknown>:0: error: loc\([^"]*"\w+:", "([^"]+)".*?\): ')


def _check(snapshot: Snapshot) -> Iterator[Diagnostic]:
    refusals = snapshot.converter_refusals if snapshot.settings.target == TFLITE else ()
    located = [(r, found) for r in refusals if (found := _blamed_node(snapshot.model, r))]
    # A function's node is rejected once for each call. An error without a node is a summary.
    yield from dict.fromkeys(_at_node(refusal, *found) for refusal, found in located)
    of_model = (refusal for refusal in refusals if not located or refusal.code == OTHER_TAGS)
    for reason in dict.fromkeys(map(_reason, of_model)):
        message = f"the TFLite converter rejects the model: {reason}"
        yield Diagnostic("tflite-conversion", "error", message, Place(None))


def _blamed_node(model: Model, refusal: ConverterRefusal) -> tuple[Body, Node] | None:
    if unregistered := _UNREGISTERED_OP.search(refusal.message):
        bodies = (body for graph in model.graphs for body in graph.bodies)
        return next(((b, n) for b in bodies for n in b.nodes if n.op == unregistered[1]), None)
    in_words = (*_MLIR_LOCATION.findall(refusal.message), TensorFlowError(refusal.message).node)
    for location in filter(None, refusal.location or in_words):
        name, _, function = location.partition("@")
        for graph in model.graphs:
            # The converter makes functions of its own from the top level's loops and branches.
            body = graph.functions.get(function, graph.body)
            if name in body.by_name:
                return body, body.by_name[name]
    return None


def _at_node(refusal: ConverterRefusal, body: Body, node: Node) -> Diagnostic:
    # Lowering a node can leave other ops, under that node's name.
    op = bare(refusal.op or node.op)
    if refusal.code == "ERROR_NEEDS_FLEX_OPS":
        cause = f"TFLite has no builtin op for {op} with these types; {_SELECT_OPS}"
    elif refusal.code == "ERROR_NEEDS_CUSTOM_OPS":
        cause = (
            f"{op} is neither a builtin nor a select TF op; replace it, or set allow_custom_ops"
            " and give the interpreter a kernel for it"
        )
    elif op.startswith("TensorList") or op == "EmptyTensorList":
        cause = (
            "its list needs elements of a fixed shape; export with a fixed batch size, or"
            f" {_SELECT_OPS}"
        )
    elif _UNREGISTERED_OP.search(refusal.message):
        cause = "its op is not registered; import the package that has it before converting"
    else:
        cause = _reason(refusal)
    subject = f"{quoted(node.name)} ({bare(node.op)}){inside_function(body.name)}"
    message = f"the TFLite converter rejects {subject}: {cause}"
    return Diagnostic("tflite-conversion", "error", message, op_of(node))


def _reason(refusal: ConverterRefusal) -> str:
    return as_clause(_MLIR_LOCATION.sub(" ", _MLIR.split(refusal.message)[0]))


TFLITE_CONVERSION = Rule(
    code="tflite-conversion",
    severity="error",
    meaning="With `--target tflite`: the converter, with its default options, rejects this node.",
    way_out="The message gives the fix: usually select TF ops, or a fixed batch size.",
    example=RuleExample(
        examples.placeholder("x", 2) + examples.float_node("y", "Erf", "x"),
        arguments=("--target", "tflite"),
    ),
    checks=(ModelCheck(_check),),
)
