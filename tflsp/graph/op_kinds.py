"""Ops that play the same part in a graph."""

INPUT_OPS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})

IDENTITY_OPS = frozenset({"Identity", "RefIdentity", "IdentityN"})
# These give the value of an input as it is.
PASSING_OPS = IDENTITY_OPS | {"ReadVariableOp"}
# These need only the shapes of their inputs.
SHAPE_OPS = frozenset({"Shape", "ShapeN", "Rank", "Size"})

FUSED_BATCH_NORM_OPS = frozenset({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"})

# The output of these is a reference to the value; that of a `VarHandleOp` is a handle.
REF_VARIABLE_OPS = frozenset({"Variable", "VariableV2"})
VARIABLE_OPS = REF_VARIABLE_OPS | {"VarHandleOp"}
# These hold a value, and compute nothing.
VALUE_OPS = VARIABLE_OPS | {"Const"}
# These replace the value of their first input, a variable, with their second.
ASSIGN_OPS = frozenset({"Assign", "AssignVariableOp"})
RESTORE_OPS = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
SAVE_OPS = frozenset({"Save", "SaveSlices", "SaveV2"})
TABLE_OPS = frozenset({"HashTable", "HashTableV2", "MutableHashTableV2", "MutableDenseHashTableV2"})
# The names of the ops that fill a static table begin with one of these.
TABLE_INITIALIZER_PREFIXES = ("InitializeTable", "LookupTableImport")
FILLING_PREFIXES = ("AssignVariableOp", *TABLE_INITIALIZER_PREFIXES)
MUTABLE_TABLE_OPS = frozenset(
    name
    for kind in ("MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
    for name in (kind, f"{kind}V2", f"Anonymous{kind}")
)
# Their second input names the file that fills the table.
TEXT_INITIALIZER_OPS = frozenset({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"})
# The ops that may read an asset, each with the index of the input that names the file.
FILENAME_INPUTS = {"ReadFile": 0} | dict.fromkeys(TEXT_INITIALIZER_OPS, 1)

# Control flow by functions. A branch's first input chooses the function; the rest are passed on.
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IF_OPS = frozenset({"If", "StatelessIf"})
CASE_OPS = frozenset({"Case", "StatelessCase"})
WHILE_OPS = frozenset({"While", "StatelessWhile"})
CONTROL_FLOW_OPS = IF_OPS | CASE_OPS | WHILE_OPS

# Control flow by dead tensors, as TensorFlow 1 builds it.
SWITCH_OPS = frozenset({"Switch", "RefSwitch"})
MERGE_OPS = frozenset({"Merge", "RefMerge"})
# These carry a tensor into a loop, out of it, and into its next round.
ENTER_OPS = frozenset({"Enter", "RefEnter"})
EXIT_OPS = frozenset({"Exit", "RefExit"})
NEXT_ITERATION_OPS = frozenset({"NextIteration", "RefNextIteration"})


def is_table_op(op: str) -> bool:
    """Return whether an op creates a lookup table of any kind, also one that `TABLE_OPS` lacks."""
    return "HashTable" in op
