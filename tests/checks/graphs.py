"""Short ways to write graphs and to read what is found in them."""

from docs.diagnostic_examples import FLOAT, node, shape
from tflsp.analysis.analyzer import analyze
from tflsp.analysis.snapshot import Settings
from tflsp.checks.runner import diagnose
from tflsp.graph.model import model_from_text
from tflsp.operations.check import check_model
from tflsp.text.edits import apply_edits

X = node("x", "Placeholder", dtype=FLOAT, shape=shape(2, 3))


def constant(name, dtype, sizes, data):
    tensor = f"tensor {{ dtype: {dtype} tensor_{shape(*sizes)} {data} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def function(*nodes, ret="r:activations:0", name="f"):
    """`name(a: float) -> (o: float)`, without the `library` around it."""
    signature = (
        f'signature {{ name: "{name}" input_arg {{ name: "a" type: DT_FLOAT }}'
        ' output_arg { name: "o" type: DT_FLOAT } }\n'
    )
    body = "".join(nodes).replace("node {", "node_def {")
    result = f'ret {{ key: "o" value: "{ret}" }}\n' if ret else ""
    return f"function {{\n{signature}{body}{result}}}\n"


def library(*functions):
    return f"library {{\n{''.join(functions)}}}\n"


def findings(text, path=None, **settings):
    return check_model(model_from_text(text, path), Settings(**settings))


def faults(text, path=None, **settings):
    """Errors and warnings, as in the `# expect:` lines of the cases."""
    found = findings(text, path, **settings)
    return [f"{f.severity} {f.code} {f.node}" for f in found if f.severity in ("error", "warning")]


def fixed(text, title, **settings):
    """The text after the first fix whose title starts so."""
    snapshot = analyze(model_from_text(text), Settings(**settings))
    fixes = [fix for diagnostic in diagnose(snapshot) for fix in diagnostic.fixes(snapshot)]
    chosen = [fix for fix in fixes if fix.title.startswith(title)]
    assert chosen, [fix.title for fix in fixes]
    return apply_edits(text, chosen[0].edits)
