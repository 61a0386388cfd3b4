"""Any change of any graph in any layout: the edited text says the changed graph, and no more."""

import os
import re
import subprocess
from random import Random

import pytest
from google.protobuf import text_format

from tests.edit.layouts import scrambled
from tests.windows import needs_git
from tflsp.edit.commit import commit
from tflsp.edit.editor import GraphEditor
from tflsp.edit.library import copy_function
from tflsp.edit.writer.binary import edited_message
from tflsp.edit.writer.text import text_edits
from tflsp.graph.model import graph_defs, model_from_text
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.formatting import format_edits, is_compact
from tflsp.syntax.schema import protos
from tflsp.text.edits import apply_edits
from tflsp.text.unified_diff import unified_diff

SEEDS = int(os.environ.get("TFLSP_SEEDS", 150))
NAMES = ["a", "b/c", "d", "é", "f'g", "h", "i"]
KEYS = ["T", "N", "_class", "value", "k"]


def random_value(random):
    numbers = [random.randint(0, 3) for _ in range(random.randint(0, 4))]
    count = protos.AttrValue(i=len(numbers))
    return protos.AttrValue(
        **random.choice(
            [
                {},
                {"i": random.randint(0, 2)},
                {"f": random.choice([0.5, -0.0, float("inf")])},
                {"s": b'\xff"#}'},
                {"list": {"i": numbers}},
                {"list": {"s": [f"loc:@{NAMES[n]}".encode() for n in numbers]}},
                {"shape": {"dim": [{"size": n} for n in numbers]}},
                {"tensor": {"dtype": 1, "float_val": numbers}},
                {"func": {"name": "f", "attr": {KEYS[n]: count for n in numbers}}},
            ]
        )
    )


def random_inputs(random):
    return [random.choice(["", "^"]) + random.choice(NAMES) for _ in range(random.randint(0, 4))]


def random_nodes(random):
    return [
        protos.NodeDef(
            name=name,
            op="Op",
            input=random_inputs(random),
            device=random.choice(["", "/cpu:0"]),
            attr={key: random_value(random) for key in random.sample(KEYS, random.randint(0, 3))},
        )
        for name in random.sample(NAMES, random.randint(1, 5))
    ]


def random_function(random, name):
    return protos.FunctionDef(
        signature={"name": name}, node_def=random_nodes(random), ret={"y": "a:output:0"}
    )


def random_message(random):
    graph = protos.GraphDef(node=random_nodes(random), versions={"producer": 27})
    for name in "fg"[: random.randint(0, 2)]:
        graph.library.function.append(random_function(random, name))
    meta = protos.MetaGraphDef(graph_def=graph, saver_def={"restore_op_name": "d"})
    meta.signature_def["s"].outputs["y"].name = "a:0"
    meta.signature_def["t"].method_name = "m"
    meta.collection_def["c"].node_list.value.extend(random.sample(NAMES, 3))
    return random.choice([graph, graph, meta, protos.SavedModel(meta_graphs=[meta, meta])])


def change(node, random):
    keys, others = random.sample(KEYS, 2), node.body.nodes
    node.update(
        **random.choice(
            [
                {"op": "Other"},
                {
                    "inputs": [n.output() for n in random.choices(others, k=random.randint(0, 3))],
                    "control_inputs": random.choices(others, k=random.randint(0, 2)),
                },
                {"inputs": node.inputs[::-1], "device": random.choice(["", "/gpu:0"])},
                {"attrs": {keys[0]: random_value(random), keys[1]: None}},
                {"attrs": {keys[0]: node.attrs.get(keys[1]), keys[1]: None}},
                {"attrs": dict.fromkeys(KEYS), "inputs": [], "control_inputs": [], "device": ""},
            ]
        ),
    )


def remove(editor, nodes):
    nodes = [node for node in nodes if not (node.body.is_function and node.external_uses)]
    for node in nodes:
        editor.replace_control_uses(node, [])
        for consumer in node.consumers:
            consumer.update(inputs=[t for t in consumer.inputs if t.node is not node])
    editor.remove(nodes, drop_references=True)


def mutated(graph, random, kinds):
    editor = GraphEditor(graph)
    for number, kind in enumerate(kinds):
        body = random.choice(editor.bodies)
        some = [node for node in body.nodes if random.random() < 0.5]
        if kind == "change":
            for node in some:
                change(node, random)
        elif kind == "rename":
            editor.rename({node: f"{node.name}_{number}" for node in some})
        elif kind == "remove":
            remove(editor, some)
        elif kind == "insert":
            place = {random.choice(["before", "after"]): some[0]} if some else {}
            inputs = [node.output() for node in some[:1]]
            for name in "xy":
                editor.add("New", inputs, f"new{name}", {"T": random_value(random)}, **place)
        elif kind == "move":
            body.reorder(random.sample(body.nodes, len(body.nodes)))
        elif kind == "drop function":
            editor.library = editor.library[1:]
        elif kind == "add function":
            library = {"function": [random_function(random, "other")]}
            text = text_format.MessageToString(protos.GraphDef(library=library))
            copy_function(editor, model_from_text(text).graphs[0].library[0], f"new{number}")
    return commit(editor)


KINDS = ["change", "change", "rename", "remove", "insert", "move", "drop function", "add function"]


def edited(seed, kinds=KINDS):
    random = Random(seed)
    message = random_message(random)
    text = scrambled(message, random)
    model = model_from_text(text)
    assert not model.document.faults
    graphs = [
        mutated(graph, random, random.choices(kinds, k=random.randint(1, 3)))
        for graph in model.graphs
    ]
    return message, text, graphs, text_edits(model, graphs)


def parsed(text, like):
    message = text_format.Parse(text, type(like)())
    for graph_def, _ in graph_defs(message):
        if not graph_def.library.function:
            graph_def.ClearField("library")
    return deterministic_bytes(message)


@pytest.mark.slow
def test_the_edited_text_parses_to_the_changed_graph():
    for seed in range(SEEDS):
        message, text, graphs, edits = edited(seed)
        result = apply_edits(text, edits)
        expected = text_format.MessageToString(edited_message(message, graphs))
        assert parsed(result, message) == parsed(expected, message), seed
        assert not model_from_text(result).document.faults, seed
        if "\r\n" in text:
            assert "\n" not in result.replace("\r\n", ""), seed


def compacted(text):
    return apply_edits(text, format_edits(model_from_text(text).document, compact=True))


def test_a_compact_text_says_the_changed_graph_and_stays_compact():
    for seed in range(SEEDS):
        random = Random(seed)
        message = random_message(random)
        has_comments = seed % 2
        text = scrambled(message, random) if has_comments else text_format.MessageToString(message)
        model = model_from_text(text := compacted(text))
        graphs = [mutated(graph, random, random.choices(KINDS, k=2)) for graph in model.graphs]
        result = apply_edits(text, text_edits(model, graphs))
        expected = text_format.MessageToString(edited_message(message, graphs))
        assert parsed(result, message) == parsed(expected, message), seed
        assert "\r\n" not in text or "\n" not in result.replace("\r\n", ""), seed
        if not has_comments and is_compact(model.document):
            assert result.split() == compacted(result).split(), seed


def test_untouched_nodes_keep_their_bytes():
    for seed in range(SEEDS):
        random = Random(seed)
        text = scrambled(random_message(random), random)
        model = model_from_text(text)
        kinds = random.choices(["change", "remove", "insert", "rename"], k=2)
        result = mutated(model.graphs[0], random, kinds)
        edits = text_edits(model, [result])
        for body in result.graph.bodies:
            for node in set(body.nodes).intersection(result.origin_of_body(body).nodes):
                start, end = model.document.fields(model.document.index_of(node))[0].span
                assert not [e for e in edits if e.start < end and e.end > start], seed


def test_comments_survive_renames_insertions_and_moves():
    for seed in range(SEEDS):
        _, text, _, edits = edited(seed, ["rename", "insert", "move"])
        before, after = (re.findall(r"# note \d+", t) for t in (text, apply_edits(text, edits)))
        assert sorted(before) == sorted(after), seed


def test_one_node_is_removed_or_inserted_and_the_others_stay():
    for seed in range(SEEDS):
        random = Random(seed)
        graph = protos.GraphDef(node=random_nodes(random))
        for node_def in graph.node:
            node_def.input[:] = ["unrelated"] * len(node_def.input)
            node_def.attr.pop("_class", None)
        text = scrambled(graph, random)
        model = model_from_text(text)
        nodes, index = list(graph.node), random.randrange(len(graph.node))
        removing, inserting = GraphEditor(model.graphs[0]), GraphEditor(model.graphs[0])
        removing.remove([removing.nodes()[index]])
        inserting.add("NoOp", name="new", before=inserting.nodes()[index])
        new = protos.NodeDef(name="new", op="NoOp")
        for editor, expected in (
            (removing, nodes[:index] + nodes[index + 1 :]),
            (inserting, [*nodes[:index], new, *nodes[index:]]),
        ):
            result = parsed(apply_edits(text, text_edits(model, [commit(editor)])), graph)
            assert result == deterministic_bytes(protos.GraphDef(node=expected)), seed


@needs_git
def test_git_applies_the_diff(tmp_path):
    cases = {f"{seed}.pbtxt": edited(seed)[1::2] for seed in range(100)}
    for name, (text, _) in cases.items():
        (tmp_path / name).write_bytes(text.encode())
    patch = "".join(unified_diff(*case, f"a/{name}", f"b/{name}") for name, case in cases.items())
    command = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=patch.encode(), cwd=tmp_path, check=True)
    for name, case in cases.items():
        assert (tmp_path / name).read_bytes().decode() == apply_edits(*case), name


@pytest.mark.slow
def test_nodes_of_a_damaged_text_can_be_edited():
    for seed in range(SEEDS):
        random = Random(seed)
        text = scrambled(random_message(random), random)
        cut = random.randrange(len(text))
        model = model_from_text(text[:cut] + text[cut + random.choice([1, 3, 20, 2000]) :])
        for graph in model.graphs:
            for body in graph.bodies:
                names = {name: f"new{number}" for number, name in enumerate(body.by_name) if name}
                result, editor = model, GraphEditor(graph)
                editor.rename({editor.body_of(body).get(old): new for old, new in names.items()})
                for edit in reversed(text_edits(model, [commit(editor)])):
                    result = result.edit(*edit)
                found = {name for g in result.graphs for b in g.bodies for name in b.by_name}
                assert found >= set(names.values()), seed
