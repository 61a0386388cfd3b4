"""Every transform. To add one, define it in its family's file and list it here."""

from tflsp.transforms import (
    attributes,
    backports,
    bypassing,
    input_shapes,
    merging,
    naming,
    node_fields,
    printing,
    sorting,
    stripping,
)
from tflsp.transforms.definition import Transform
from tflsp.transforms.numeric import batch_norms, convolutions, weights

TRANSFORMS: list[Transform] = [
    attributes.ADD_DEFAULT_ATTRIBUTES,
    backports.BACKPORT_CONCATV2,
    backports.BACKPORT_TENSOR_ARRAY_V3,
    convolutions.FLATTEN_ATROUS_CONV,
    batch_norms.FOLD_BATCH_NORMS,
    batch_norms.FOLD_OLD_BATCH_NORMS,
    convolutions.FUSE_PAD_AND_CONV,
    convolutions.FUSE_RESIZE_AND_CONV,
    convolutions.FUSE_RESIZE_PAD_AND_CONV,
    printing.INSERT_LOGGING,
    merging.MERGE_DUPLICATE_NODES,
    naming.OBFUSCATE_NAMES,
    weights.QUANTIZE_WEIGHTS,
    attributes.REMOVE_ATTRIBUTE,
    node_fields.REMOVE_CONTROL_DEPENDENCIES,
    node_fields.REMOVE_DEVICE,
    bypassing.REMOVE_NODES,
    attributes.RENAME_ATTRIBUTE,
    naming.RENAME_NODE,
    node_fields.RENAME_OP,
    naming.RENAME_SCOPE,
    weights.ROUND_WEIGHTS,
    node_fields.SET_DEVICE,
    input_shapes.SET_INPUT_SHAPE,
    sorting.SORT_BY_EXECUTION_ORDER,
    attributes.STRIP_DEFAULT_ATTRIBUTES,
    stripping.STRIP_UNUSED_NODES,
]
