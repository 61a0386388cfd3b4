"""How often each node of a signature runs: once for each round of the loops around it.

Loops and branches are functions, or in TensorFlow 1 and in many frozen graphs, the nodes between
`Enter` and `Exit` or between `Switch` and `Merge`. Both forms give a node the same kind of context.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tflsp.analysis.cost.example_sizes import ExampleSizes, constant_integers
from tflsp.analysis.cost.loop_variables import loop_variable
from tflsp.analysis.signatures.signature_graph import (
    InlinedNode,
    InlinedTensor,
    Region,
    SignatureGraph,
    origin,
)
from tflsp.graph.identities import look_through
from tflsp.graph.op_kinds import (
    CASE_OPS,
    ENTER_OPS,
    EXIT_OPS,
    IDENTITY_OPS,
    IF_OPS,
    MERGE_OPS,
    SWITCH_OPS,
)

_DEEPEST_EXPRESSION = 8


class _Block(NamedTuple):
    """A loop, or one `branch` of a choice. `key` is the same for all branches of a choice."""

    key: Hashable
    branch: int | None = None


_Context = tuple[_Block, ...]


class Repetitions:
    """The number of runs of each node. Of a choice, only the branch with the most FLOPs runs.

    `uncounted` has the loops with an unknown count, and the other ops that run a function.
    """

    def __init__(
        self, graph: SignatureGraph, sizes: ExampleSizes, flops: Mapping[InlinedNode, int]
    ) -> None:
        """`flops` are those of one run of each node."""
        self.uncounted: list[InlinedNode] = []
        self._sizes = sizes
        self._contexts: dict[InlinedNode, _Context] = {}
        self._rounds: dict[Hashable, int | None] = {}
        if any(node.regions or node.op in SWITCH_OPS for node in graph.nodes):
            self._enter(graph.top_level, ())
        self._runs = self._count_runs(flops)

    def runs(self, node: InlinedNode) -> int | None:
        """Return how often a node runs; None if that is unknown."""
        return self._runs[self._contexts.get(node, ())]

    def _enter(self, region: Region, outer: _Context) -> None:
        for node in region.nodes:
            context = self._contexts[node] = self._context_of(node, outer)
            if node.op == "LoopCond" and context and node.inputs:
                self._note_loop(context[-1].key, node, node.inputs[0])
            is_choice = node.op in IF_OPS | CASE_OPS if node.regions else False
            for index, inner in enumerate(node.regions):
                self._enter(inner, (*context, _Block(node, index if is_choice else None)))
            if node.regions and not is_choice:
                conditions = (r.results for r in node.regions if r.attr == "cond" and r.results)
                self._note_loop(node, node, next(conditions, [None])[0])

    def _note_loop(self, key: Hashable, node: InlinedNode, condition: InlinedTensor | None) -> None:
        self._rounds[key] = self._rounds_while(condition)
        if self._rounds[key] is None:
            self.uncounted.append(node)

    def _context_of(self, node: InlinedNode, outer: _Context) -> _Context:
        """Return the innermost context among a node's inputs, as a dead input stops the node."""
        sources = [*filter(None, node.inputs), *map(InlinedTensor, node.control_inputs)]
        given = [self._context_after(t) for t in sources if t.node in self._contexts]
        context = outer if node.is_argument else max([outer, *given], key=len)
        if node.op in ENTER_OPS:
            frame = node.node.attr("frame_name")
            return (*context, _Block((frame and frame.s, node.call)))
        if len(context) > len(outer) and (
            node.op in EXIT_OPS
            or (node.op in MERGE_OPS and context[-1].branch is not None and not loop_variable(node))
        ):
            return context[:-1]
        return context

    def _context_after(self, tensor: InlinedTensor) -> _Context:
        node, context = tensor.node, self._contexts[tensor.node]
        if node.op not in SWITCH_OPS or len(node.inputs) < 2:
            return context
        predicate = origin(node.inputs[1])
        if predicate is None or predicate.node.op == "LoopCond":
            return context
        return (*context, _Block(predicate, tensor.port))

    def _count_runs(self, flops: Mapping[InlinedNode, int]) -> dict[_Context, int | None]:
        totals: Counter[_Context] = Counter()
        for node, context in self._contexts.items():
            totals[context] += flops.get(node, 0)
        contexts = dict.fromkeys(c[:end] for c in totals for end in range(1, len(c) + 1))
        dearest: defaultdict[tuple[_Context, Hashable], tuple[int, int | None]]
        dearest = defaultdict(lambda: (0, None))
        for context in sorted(contexts, key=len, reverse=True):
            outer, (key, branch) = context[:-1], context[-1]
            if branch is None:
                totals[outer] += totals[context] * (self._rounds.get(key) or 1)
            elif (more := totals[context] - dearest[outer, key][0]) > 0:
                totals[outer] += more
                dearest[outer, key] = totals[context], branch
        runs: dict[_Context, int | None] = {(): 1}
        for context in sorted(contexts, key=len):
            outer, (key, branch) = context[:-1], context[-1]
            own = self._rounds.get(key) if branch is None else int(dearest[outer, key][1] == branch)
            around = runs[outer]
            runs[context] = None if own is None or around is None else own * around
        return runs

    def _rounds_while(self, condition: InlinedTensor | None, depth: int = 0) -> int | None:
        """Return for how many rounds a condition such as `i < 10` holds."""
        source = _source(condition)
        if source is None or len(source.node.inputs) != 2 or depth > _DEEPEST_EXPRESSION:
            return None
        op, (left, right) = source.node.op, source.node.inputs
        if op == "LogicalAnd":
            one, other = (self._rounds_while(side, depth + 1) for side in (left, right))
            return None if one is None or other is None else min(one, other)
        if op not in ("Less", "LessEqual", "Greater", "GreaterEqual"):
            return None
        smaller, larger = map(self._progression, (left, right) if "Less" in op else (right, left))
        if smaller is None or larger is None or smaller[1] <= larger[1]:
            return None
        gap = larger[0] - smaller[0] + op.endswith("Equal")
        return max(-(-gap // (smaller[1] - larger[1])), 0)

    def _progression(self, tensor: InlinedTensor | None) -> tuple[int, int] | None:
        """Return an integer's first value, and what each round adds to it."""
        if (value := self._integer(tensor)) is not None:
            return value, 0
        variable = _source(tensor)
        course = variable and loop_variable(variable.node)
        if course is None:
            return None
        current, first, following = course
        start, update = self._integer(first), _source(following)
        if start is None or update is None or update.node.op not in ("Add", "AddV2", "Sub"):
            return None
        sources = [source and source.node for source in map(_source, update.node.inputs)]
        if len(sources) != 2 or current not in sources[: 1 if update.node.op == "Sub" else 2]:
            return None
        step = self._integer(update.node.inputs[1 - sources.index(current)])
        return None if step is None else (start, -step if update.node.op == "Sub" else step)

    def _integer(self, tensor: InlinedTensor | None, depth: int = 0) -> int | None:
        """Return the value of a constant, of a tensor's dimension, or of a bound on those."""
        source = _source(tensor)
        if source is None or depth > _DEEPEST_EXPRESSION:
            return None
        op, inputs = source.node.op, source.node.inputs
        if op in ("Minimum", "Maximum") and len(inputs) == 2:
            one, other = (self._integer(each, depth + 1) for each in inputs)
            bound = min if op == "Minimum" else max
            return None if one is None or other is None else bound(one, other)
        if op in ("Max", "Min") and inputs:
            return self._integer(inputs[0], depth + 1)
        if op == "StridedSlice" and len(inputs) > 1:
            values, begin = self._vector(inputs[0]), constant_integers(inputs[1])
            is_inside = begin and -len(values) <= begin[0] < len(values)
            return values[begin[0]] if begin and is_inside and values[begin[0]] >= 0 else None
        values = constant_integers(source) or ()
        return values[0] if len(values) == 1 else None

    def _vector(self, tensor: InlinedTensor | None) -> Sequence[int]:
        """Return the values of a constant or of a `Shape`, in which an unknown size is -1."""
        source = _source(tensor)
        if source is not None and source.node.op == "Shape" and source.node.inputs:
            return self._sizes.extent(source.node.inputs[0]).shape or ()
        return constant_integers(source) or ()


def _source(tensor: InlinedTensor | None) -> InlinedTensor | None:
    """Return a value's `origin`, also through casts and the ops that carry it round a loop."""

    def passed_on(current: InlinedTensor) -> InlinedTensor | None:
        node = current.node
        if node.op in (*ENTER_OPS, *SWITCH_OPS, "NextIteration", "Cast") and node.inputs:
            return node.inputs[0]
        if node.op in MERGE_OPS and (variable := loop_variable(node)):
            # A loop that was lowered from a function passes even its constants round.
            is_constant = look_through(variable.following, _within_round).node is node
            return variable.first if is_constant else None
        earlier = origin(current)
        return None if earlier == current else earlier

    return tensor and look_through(tensor, passed_on)


def _within_round(tensor: InlinedTensor) -> InlinedTensor | None:
    node = tensor.node
    if node.op in (*SWITCH_OPS, "NextIteration") and node.inputs:
        return node.inputs[0]
    return tensor.same_input if node.op in IDENTITY_OPS else None
