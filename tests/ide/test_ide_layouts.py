"""Every editor feature gives the same answer in the long and in the compact layout."""

import re
from bisect import bisect_right
from contextlib import suppress
from random import Random
from textwrap import dedent

import pytest

from tests.ide.screen import META_GRAPH, at_cursor
from tests.syntax.oracle import read
from tflsp.checks.runner import diagnose
from tflsp.errors import TflspError
from tflsp.graph.reading import read_model
from tflsp.ide.features.call_hierarchy import callees, callers
from tflsp.ide.features.code_actions import actions_at
from tflsp.ide.features.completion import complete
from tflsp.ide.features.definition import definitions_at
from tflsp.ide.features.hover import hover
from tflsp.ide.features.inlay_hints import hints
from tflsp.ide.features.navigation import highlights, references
from tflsp.ide.features.rename import renamable_at, rename
from tflsp.ide.features.semantic_tokens import semantic_tokens
from tflsp.ide.features.symbols import outline
from tflsp.ide.occurrences import occurrence_at
from tflsp.syntax.document import parse
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.formatting import format_edits
from tflsp.syntax.kind import Kind
from tflsp.syntax.printer import print_message
from tflsp.text.edits import Span, TextEdit, apply_edits


def compacted(text):
    return apply_edits(text, format_edits(parse(text), compact=True))


class Screen:
    """A text whose places are told by the number of a value, which both layouts share."""

    def __init__(self, text):
        self.text, (self.snapshot, _) = text, at_cursor(text)
        fields = (f for i in range(len(self.document.pieces)) for f in self.document.fields(i))
        self.values = [f for top in fields for f in top.walk() if f.value is not None]
        self.starts = [field.value_start for field in self.values]

    @property
    def document(self):
        return self.snapshot.model.document

    def number(self, span):
        return bisect_right(self.starts, span.start), bisect_right(self.starts, span.end - 1)

    def message_after(self, edits):
        return deterministic_bytes(self.snapshot.model.with_edits(edits).message())

    def answers_at(self, number):
        snapshot, model = self.snapshot, self.snapshot.model
        offset = self.starts[number] + 1
        found = hover(snapshot, offset)
        yield found and found.text
        yield [item.label for item in complete(snapshot, offset)]
        yield list(map(self.number, references(model, offset)))
        yield [self.number(each.span) for each in highlights(model, offset)]
        yield [self.number(link.name) for link in definitions_at(model, offset)]
        yield [action.title for action in actions_at(snapshot, offset)]
        if occurrence := occurrence_at(model, offset):
            calls = (*callers(model, occurrence.symbol), *callees(model, occurrence.symbol))
            yield [self.number(call.other.name) for call in calls]
        with suppress(TflspError):
            if (target := renamable_at(model, offset)) and target.kind != "attr":
                yield self.message_after(rename(snapshot, target, "fresh"))

    def overview(self):
        whole = Span(0, len(self.text))
        yield [hint.label for hint in hints(self.snapshot, whole)]
        yield [self.number(token.span) for token in semantic_tokens(self.snapshot, whole)]
        yield [(entry.name, len(entry.children)) for entry in outline(self.snapshot.model)]
        yield [(found.code, found.message) for found in diagnose(self.snapshot)]


def assert_same_answers(long, seed, count):
    one, other = Screen(long), Screen(compacted(long))
    assert [f.value for f in one.values] == [f.value for f in other.values]
    assert list(one.overview()) == list(other.overview())
    for number in Random(seed).sample(range(len(one.values)), min(count, len(one.values))):
        assert list(one.answers_at(number)) == list(other.answers_at(number)), one.values[number]


@pytest.mark.parametrize("seed", range(6))
def test_every_kind_of_reference_with_a_misspelled_name(seed):
    long = print_message(read(META_GRAPH, Kind.META_GRAPH))
    at = Random(seed).choice(list(re.finditer(r'(?:input|name|key): "', long))).end()
    assert_same_answers(
        long[:at] + "x" * bool(seed) + long[at:], seed, count=1000 if not seed else 20
    )


@pytest.mark.slow
def test_an_exported_model(zoo, monkeypatch):
    # Highlights reach a number of characters, which is fewer nodes in the long layout.
    monkeypatch.setattr("tflsp.ide.features.navigation._HIGHLIGHT_REACH", 1 << 30)
    model = read_model(zoo("branches").model / "saved_model.pb")
    assert_same_answers(print_message(model.binary), seed=0, count=60)


NODES = 'node { name: "x" op: "NoOp"\n  attr { key: "_a" value { i: 1 } }\n}\n'


def completed(text, label):
    snapshot, offset = at_cursor(text)
    item = next(item for item in complete(snapshot, offset, snippets=False) if item.label == label)
    return apply_edits(text.replace("$0", ""), [TextEdit(*item.span, item.text)])


@pytest.mark.parametrize("typed", ["Relu$0\n", 'node { name: "Relu" op: "Relu$0"\n}\n'])
def test_a_snippet_is_compact_in_compact_text(typed):
    assert completed(NODES + typed, "Relu").removeprefix(NODES).splitlines() == [
        'node { name: "Relu" op: "Relu"',
        '  input: "features"',
        '  attr { key: "T" value { type: DT_FLOAT } }',
        "}",
    ]


def test_a_fix_adds_a_compact_attr():
    text = """\
        node { name: "x" op: "Placeholder"
          attr { key: "dtype" value { type: DT_FLOAT } }
        }
        node { name: "y" op: "Relu" input: "x" }
    """
    snapshot, _ = at_cursor(dedent(text))
    (fix,) = (fix for found in diagnose(snapshot) for fix in found.fixes(snapshot))
    assert apply_edits(dedent(text), fix.edits).splitlines()[3:] == [
        'node { name: "y" op: "Relu"',
        '  input: "x"',
        '  attr { key: "T" value { type: DT_FLOAT } }',
        "}",
    ]


def test_a_small_constant_in_bytes_shows_its_numbers():
    text = r"""node { name: "size" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
        attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } }
        tensor_content: "\377\377\377\377 \000\000\000" } } } }"""
    (hint,) = hints(at_cursor(text)[0], Span(0, len(text)))
    assert hint.label == "→ int32[2] = [-1, 32]"
