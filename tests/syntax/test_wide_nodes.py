import pytest

from tflsp.syntax import pieces
from tflsp.syntax.document import parse
from tflsp.text.buffer import Buffer


@pytest.mark.parametrize("ending", [' "more" }', ', input: "z" device: "d" }', ' input: "open\n'])
def test_the_short_cut_for_many_inputs_gives_the_parsers_tree(monkeypatch, ending):
    inputs = "".join(f'\n  input: "n{number}"' for number in range(200))
    piece = parse(f'# above\nnode {{ name: "sum" op: "AddN"{inputs}{ending}').pieces[0]

    def tree():
        return [
            (f.name_span, f.value_span, f.value, f.descriptor) for f in piece.fields(7)[0].walk()
        ]

    quick = tree()
    monkeypatch.setattr(pieces, "_MANY_INPUTS", 1000)
    assert quick == tree()


def test_remembered_line_starts_move_with_their_chunks():
    buffer = Buffer(["a\nb\n", "c\n", "\n\nddd\ne"])
    assert [buffer.line_start(line) for line in range(7)] == [0, 2, 4, 6, 7, 8, 12]
    edited = buffer.replace_chunks(1, 2, ["xx\n", "y\n"])
    assert [edited.line_start(line) for line in range(8)] == [0, 2, 4, 7, 9, 10, 11, 15]
