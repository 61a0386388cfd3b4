"""A text with a cursor, `$0`, and what the user would see there."""

from textwrap import dedent

from tflsp.analysis.analyzer import analyze
from tflsp.graph.model import model_from_text
from tflsp.text.edits import TextEdit, apply_edits

T_FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def at_cursor(text, path=None):
    """The analysed text without its `$0`, and where that stood."""
    return analyze(model_from_text(text.replace("$0", ""), path)), text.find("$0")


def point(text, marker):
    """The text with a cursor as in `marker`, a part of it."""
    plain = marker.replace("$0", "")
    assert plain in text
    return text.replace(plain, marker, 1)


def marked(snapshot, spans):
    """The lines of the spans, with each span in «»."""
    text = snapshot.model.document.buffer.text()
    marks = [TextEdit(start, end, f"«{text[start:end]}»") for start, end in spans]
    return [line.strip() for line in apply_edits(text, marks).splitlines() if "«" in line]


# Every kind of reference.
META_GRAPH = dedent(r"""
    graph_def {
      node { name: "in/x" op: "Placeholder"
        attr { key: "dtype" value { type: DT_FLOAT } }
        attr { key: "shape" value { shape { dim { size: -1 } dim { size: 3 } } } } }
      node { name: "in/w" op: "VarHandleOp"
        attr { key: "dtype" value { type: DT_FLOAT } }
        attr { key: "shape" value { shape { dim { size: 3 } dim { size: 2 } } } } }
      node { name: "call" op: "PartitionedCall"
        input: "in/x:0"
        attr { key: "Tin" value { list { type: DT_FLOAT } } }
        attr { key: "Tout" value { list { type: DT_FLOAT } } }
        attr { key: "f" value { func { name: "double" } } } }
      node { name: "again" op: "double"
        input: "in/x"
        input: "^call"
        attr { key: "_class" value { list { s: "loc:@in/x" } } } }
      library {
        function {
          signature {
            name: "double"
            input_arg { name: "value" type: DT_FLOAT }
            output_arg { name: "result" type: DT_FLOAT }
          }
          node_def { name: "call" op: "AddV2"
            input: "value"
            input: 'value'
            attr { key: "T" value { type: DT_FLOAT } } }
          ret { key: "result" value: "call:z:0" }
        }
      }
      versions { producer: 1000 }
    }
    saver_def { restore_op_name: "again" }
    collection_def { key: "inputs" value { node_list { value: "in/x:0" } } }
    collection_def { key: "variables" value { bytes_list { value: "\n\006in/w:0(\001" } } }
    signature_def { key: "serve" value {
      inputs { key: "x" value { name: "in/x:0" } }
      outputs { key: "y" value { name: "call:0" } } } }
""")
