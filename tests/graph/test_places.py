from tflsp.graph import places
from tflsp.graph.reading import read_model


def test_the_shortcut_for_plain_nodes_finds_what_the_parser_finds(cases, monkeypatch):
    models = [read_model(path) for path in sorted(cases.rglob("*.pbtxt"))]
    wanted = [
        (model, place)
        for model in models
        for graph in model.graphs
        for body in graph.bodies
        for node in body.nodes
        for place in (
            places.name_of(node),
            places.op_of(node),
            *(places.attr_key_of(node, key) for key in (*node.attrs, "absent")),
            *(places.attr_value_of(node, key, "list", ("s", 0)) for key in node.attrs),
        )
    ]
    quick = [places.span_of(*pair) for pair in wanted]
    monkeypatch.setattr(places, "plain_head", lambda text: None)
    assert len(quick) > 1000
    assert quick == [places.span_of(*pair) for pair in wanted]
