"""Which ops may be run on a user's behalf: those that touch nothing outside the process."""

import re
from collections.abc import Container

from tflsp.errors import TflspError
from tflsp.execution.subgraph import BrokenGraphError
from tflsp.graph.body import Body
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import FILENAME_INPUTS
from tflsp.graph.ops import Ops
from tflsp.graph.references import named_functions
from tflsp.support.names import quoted
from tflsp.support.wording import inside_function
from tflsp.syntax.nodes import Node
from tflsp.syntax.schema import Proto

# `is_stateful` does not mark these. Datasets and debug ops can open files and sockets by an attr.
_REACHING = re.compile(
    r"MatchingFiles|ImmutableConst|GenerateVocabRemapping"
    r"|.*Dataset.*|Reader.*|Debug(Identity|NanCount|NumericSummary).*|Copy(Host)?|.*PyFunc.*"
    r"|XlaCustomCall.*|XlaLaunch.*|TPU.*"
)
# So that a new release's ops are refused too, if their arguments give them away.
_REACHING_ARGUMENT = re.compile(r"(^|_)(file|filenames?|path|dir|directory|urls?|address)($|_)")
# Stateful ops are refused unless their state is known to be memory.
_STATE_IN_MEMORY = re.compile(
    r"Variable(V2|Shape)?|VarHandleOp|VarIsInitializedOp|ReadVariableOp|TemporaryVariable"
    r"|Assign(Add|Sub)?VariableOp|DisableCopyOnRead|DestroyResourceOp"
    r"|Resource(Gather|Scatter|Apply|SparseApply|StridedSliceAssign|CountUpTo).*"
    r"|Random(Uniform(Int)?|StandardNormal|Shuffle|Gamma|Poisson(V2)?|Crop)|Multinomial"
    r"|(Parameterized)?TruncatedNormal|\w+CandidateSampler|SampleDistortedBoundingBox(V2)?"
    r"|Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial).*|Rng(ReadAnd)?Skip"
    r"|StatelessRandomGetAlg|TensorArray.*|Stack(Push|Pop|Close)?(V2)?"
    r"|(Anonymous)?(Mutable(Dense)?)?HashTable.*|LookupTable.*|InitializeTableV2"
    r"|If|Case|While|StatefulPartitionedCall|DeviceIndex"
    r"|Assert|CheckNumerics(V2)?|Print(V2)?|GuaranteeConst|Empty|DeepCopy"
)
# Attrs that are harmless only with these values; any other names a file.
_LOCAL_VALUES = {
    "descriptor_source": re.compile(rb"(local://)?|bytes://.*", re.DOTALL),
    "output_stream": re.compile(rb"stdout|stderr|log\(\w+\)"),
    "vocab_file": re.compile(rb""),
}


class RefusedOpError(TflspError):
    """A node that would have to run can reach files, the network or other programs."""


def require_harmless(
    graph: Graph, body: Body, ops: Ops, asset_readers: Container[Node] = ()
) -> None:
    """Raise unless each node of `body` is known to touch nothing outside the process.

    The `asset_readers` are let through: see `assets.py`.
    """
    where = inside_function(body.name)
    for node in body.nodes:
        for _, name in named_functions(node):
            if name not in graph.functions:
                # TensorFlow would run the op of that name.
                raise TflspError(
                    f"{quoted(node.name)} calls {quoted(name)}, which is no function of the graph"
                )
        op_def = ops.get(node.op)
        if op_def is None and node.op not in graph.functions:
            raise BrokenGraphError(
                f"{quoted(node.name)}{where} has the unknown op {quoted(node.op)}"
            )
        if op_def is not None and node not in asset_readers and reaches_outside(node, op_def):
            raise RefusedOpError(
                f"it would run {quoted(node.name)}{where}, and a {node.op} can reach files,"
                " the network or other programs"
            )


def reaches_outside(node: Node, op_def: Proto) -> bool:
    """Return whether a node, apart from its callees, can reach files, the network or programs."""
    if node.op in FILENAME_INPUTS or _REACHING.fullmatch(node.op):
        return True
    if op_def.is_stateful and not _STATE_IN_MEMORY.fullmatch(node.op):
        return True
    for argument in (*op_def.input_arg, *op_def.attr):
        if local := _LOCAL_VALUES.get(argument.name):
            value = node.attr(argument.name)
            if value is not None and not local.fullmatch(value.s):
                return True
        elif _REACHING_ARGUMENT.search(argument.name):
            return True
    return False
