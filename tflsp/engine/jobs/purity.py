"""Which values shape inference may see.

TensorFlow runs constant subgraphs to learn a shape. So a tensor keeps its producer only if that
is harmless to run and its result is small. Every other tensor is replaced by a placeholder.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tflsp.graph.op_kinds import SHAPE_OPS

SMALL = 500
# The most elements allowed to a tensor whose shape is not known before it is computed.
_MOST_UNSEEN = 1 << 16

# The size of the result is limited by the sizes of the inputs, whatever their values.
_JOINING = frozenset({"Concat", "ConcatV2", "ConcatOffset", "Pack", "AddN"})
_BOUNDED = frozenset(
    """
    Abs Add AddV2 All Any ArgMax ArgMin BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs
    BroadcastGradientArgs Cast Ceil CheckNumerics ClipByValue Cumprod Cumsum DataFormatDimMap
    DataFormatVecPermute Div DivNoNan EnsureShape Enter Equal Exp ExpandDims Floor FloorDiv FloorMod
    Gather GatherNd GatherV2 Greater GreaterEqual Identity IdentityN InvertPermutation LeftShift
    Less LessEqual ListDiff Log LogicalAnd LogicalNot LogicalOr MatMul Max Maximum Mean Min Minimum
    Mod Mul Neg NotEqual OnesLike PlaceholderWithDefault Pow PreventGradient Prod RealDiv Reciprocal
    Relu Reshape Reverse ReverseV2 RightShift Rint Roll Round Rsqrt Select SelectV2 Sign Slice
    Snapshot Split SplitV Sqrt Square Squeeze StopGradient StridedSlice Sub Sum Switch
    TensorScatterAdd TensorScatterUpdate TopKV2 Transpose TruncateDiv TruncateMod Unique Unpack
    SparseReorder SparseReshape StringToHashBucket StringToHashBucketFast Where ZerosLike
    """.split()
)
# A value decides the size of the result, so sizes alone do not bound it.
_EXPANDING = frozenset(
    """
    BroadcastTo DynamicStitch Fill LinSpace OneHot Pad PadV2 Range ScatterNd SparseToDense Tile
    """.split()
)


def visible_size(
    op: str,
    elements: int | None,
    input_sizes: Sequence[int | None],
    input_values: Callable[[], Sequence[Any]],
) -> int | None:
    """Return the most elements that an output can have; None if inference may not see its value.

    `elements` is what its shape says, and `input_sizes` is this function's result for each input.
    `input_values` computes the inputs as arrays; a None among them means that it could not.
    """
    known = [size for size in input_sizes if size is not None]
    if op in SHAPE_OPS:
        return elements
    if not known or not (op in _BOUNDED or op in _JOINING or op in _EXPANDING):
        return None
    if elements is not None:
        return elements if elements <= SMALL else None
    if len(known) < len(input_sizes):
        return None
    bound = _bound(op, known)
    if op in _EXPANDING or bound > _MOST_UNSEEN:
        # Bounds multiply along a chain, so now and then the true sizes must be computed.
        arrays = input_values()
        if any(array is None for array in arrays):
            return None
        bound = _bound(op, [array.size for array in arrays])
        if op in _EXPANDING:
            numbers = [array for array in arrays if array.dtype.kind == "i"]
            if op == "Range" and not numbers:
                return None
            bound *= math.prod(abs(int(n)) + 1 for array in numbers for n in array.flat)
    return bound if bound <= _MOST_UNSEEN else None


def _bound(op: str, sizes: Sequence[int]) -> int:
    return sum(sizes) if op in _JOINING else math.prod(size + 1 for size in sizes)
