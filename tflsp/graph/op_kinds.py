"""Ops that play the same part in a graph."""

INPUT_OPS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})

# The output of these is a reference to the value; that of a `VarHandleOp` is a handle.
REF_VARIABLE_OPS = frozenset({"Variable", "VariableV2"})
VARIABLE_OPS = REF_VARIABLE_OPS | {"VarHandleOp"}
RESTORE_OPS = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
# Their second input names the file that fills the table.
TEXT_INITIALIZER_OPS = frozenset({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"})
# The ops that may read an asset, each with the index of the input that names the file.
FILENAME_INPUTS = {"ReadFile": 0} | dict.fromkeys(TEXT_INITIALIZER_OPS, 1)

# Control flow by functions. A branch's first input chooses the function; the rest are passed on.
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IF_OPS = frozenset({"If", "StatelessIf"})
CASE_OPS = frozenset({"Case", "StatelessCase"})
WHILE_OPS = frozenset({"While", "StatelessWhile"})

# Control flow by dead tensors, as TensorFlow 1 builds it.
SWITCH_OPS = frozenset({"Switch", "RefSwitch"})
MERGE_OPS = frozenset({"Merge", "RefMerge"})
