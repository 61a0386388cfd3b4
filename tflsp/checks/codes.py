"""What each code means. `docs/diagnostics.md` and SARIF's rules are made from this."""

from typing import NamedTuple


class Code(NamedTuple):
    """`has_safe_fix` if one of its fixes may be safe, so that `--fix` should ask for them."""

    severity: str
    meaning: str
    way_out: str
    has_safe_fix: bool = False


_RESTORING = "error where restoring would fail, otherwise warning"

CODES = {
    "syntax": Code(
        "error",
        "The text is not protobuf text format.",
        "Mend the text at the marked place. The nodes around it are still checked.",
    ),
    "unknown-field": Code(
        "error",
        "The message has no field of this name.",
        "A quick fix takes the nearest field name.",
    ),
    "field-value": Code(
        "error",
        "A value has the wrong type, range or enum, a singular field is given twice, a device"
        " cannot be read, or `versions` rules out this TensorFlow.",
        "Correct the value. For an enum, a quick fix takes the nearest name.",
    ),
    "byte-order-mark": Code(
        "information",
        "The file starts with a UTF-8 byte order mark, which TensorFlow's parser refuses.",
        "Save the file as UTF-8 without the mark.",
    ),
    "dangling-input": Code(
        "error",
        "A data or control input names no node.",
        "A quick fix takes the nearest node name, or removes a control input.",
    ),
    "dangling-colocation": Code(
        "error",
        "A `loc:@name` in the attr `_class` names no node, often after nodes were removed.",
        "A quick fix removes the entry.",
        has_safe_fix=True,
    ),
    "dangling-reference": Code(
        "warning; error where import fails",
        "A signature, saver, collection or function result names no node, or an attr or a"
        " gradient names no function.",
        "Correct the name or remove the entry. A quick fix takes the nearest node name.",
    ),
    "duplicate-name": Code(
        "error",
        "Two nodes, or two different functions, have one name.",
        "Rename or remove one. A quick fix numbers the later node.",
    ),
    "invalid-name": Code(
        "error",
        "A node's name is empty, starts with `_`, or holds a character that TensorFlow refuses.",
        "Rename the node. An editor's rename also changes the references to it.",
    ),
    "cycle": Code(
        "error",
        "Nodes depend on each other outside a TensorFlow loop, or a called function calls itself.",
        "Change one of the cycle's inputs. The related locations show each step.",
    ),
    "control-input-order": Code(
        "error",
        "A data input stands after a control input.",
        "A quick fix moves the control inputs last.",
        has_safe_fix=True,
    ),
    "output-index": Code(
        "error",
        "An input names an output that its node does not have.",
        "Outputs are numbered from 0. Quick fixes offer those that exist.",
    ),
    "input-count": Code(
        "error",
        "A node has more or fewer data inputs than its op takes.",
        "Add or remove an input. If an attr such as `N` counts them, a quick fix sets it.",
    ),
    "type-mismatch": Code(
        "error",
        "An input's dtype is not the one that the op takes there.",
        "Quick fixes insert a `Cast`, set the type attr to match the inputs, or remove an"
        " assignment to a variable that freezing made a constant.",
    ),
    "shape-mismatch": Code(
        "error",
        "The op's shape function refuses the shapes of its inputs.",
        "The message gives each input's shape. Hover upstream to find where it goes astray.",
    ),
    "missing-attr": Code(
        "error",
        "An attr that has no default is absent.",
        "A quick fix renames a misspelled attr, or adds the attr. `--fix` adds it if the inputs"
        " leave only one value.",
        has_safe_fix=True,
    ),
    "attr-value": Code(
        "error",
        "An attr's value is of the wrong kind, or is not one that the op allows.",
        "The message says what is allowed. A quick fix takes the nearest allowed value.",
    ),
    "tensor-value": Code(
        "error; warning where it does no harm at run time",
        "A constant's data does not fit its shape or its dtype. Fewer values than elements are"
        " fine: the last one repeats.",
        "Correct the shape, the dtype or the data.",
    ),
    "unknown-attr": Code(
        "warning; error where the target refuses it",
        "The op has no attr of this name. It is misspelled, or a newer TensorFlow wrote it.",
        "Quick fixes rename or remove it. `--fix` removes it if it holds its default.",
        has_safe_fix=True,
    ),
    "unknown-op": Code(
        "warning; error with a target",
        "TensorFlow has no such op. The message tells a typing slip from a newer, a `tf.contrib`"
        " or a custom op. Nothing downstream is blamed for it.",
        "A quick fix takes the nearest op. For a custom op, name its library or op list with"
        " `--op-library`.",
    ),
    "removed-op": Code(
        "error",
        "The op was removed before this graph's producer version.",
        "The message gives TensorFlow's advice, and a quick fix takes the op that it names.",
    ),
    "stale-output-shapes": Code(
        "error where import fails, otherwise warning",
        "The attr `_output_shapes` disagrees with the inferred shapes.",
        "Quick fixes refresh or remove the attr, which does not affect what the graph computes.",
        has_safe_fix=True,
    ),
    "missing-variable": Code(
        _RESTORING,
        "The checkpoint lacks a variable's key.",
        "If the variable was renamed, a quick fix uses the checkpoint's key. Otherwise restore"
        " with a saver that leaves it out, and initialize it.",
    ),
    "variable-shape": Code(
        _RESTORING,
        "A variable's shape differs from the one in the checkpoint.",
        "Use the checkpoint's shape, or leave the variable out of the saver.",
    ),
    "variable-dtype": Code(
        _RESTORING,
        "A variable's dtype differs from the one in the checkpoint.",
        "Use the checkpoint's dtype, or leave the variable out of the saver.",
    ),
    "checkpoint-unreadable": Code(
        "error if you named it, otherwise warning",
        "The checkpoint is absent, damaged, or without its data.",
        "Correct the path, or copy all of the checkpoint's files.",
    ),
    "unused-checkpoint-tensor": Code(
        "information, one for the file",
        "The checkpoint holds tensors that the graph does not restore.",
        "Nothing, unless one of them was meant to be restored.",
    ),
    "checkpoint-moved": Code(
        "information, one for the file",
        "The path in the `checkpoint` state file is dead, and the checkpoint of that name beside"
        " the graph was used.",
        "Correct the state file, or `tf.train.latest_checkpoint` will find nothing.",
    ),
    "opencv-weights-absent": Code(
        "information, one for the file",
        "The graph is in OpenCV's dialect, and no `.pb` in its folder holds its weights.",
        "Put the `.pb` in the same folder to have the names of the weights checked.",
    ),
    "pinned-device": Code(
        "hint, one for each distinct device",
        "Nodes are placed on a device that another machine may lack.",
        "Quick fixes clear this device or all devices. `--fix` leaves them, as a placement is"
        " often meant.",
    ),
    "too-many-diagnostics": Code(
        "information, one for the file",
        "An editor is sent the 1,000 gravest diagnostics, and this one counts the rest.",
        "`tflsp check` lists them all.",
    ),
}
