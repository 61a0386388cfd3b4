import re
from random import Random

import pytest

from tflsp.text.buffer import Buffer

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
PARTS = ["a", "bc", "é", "模", "😀", "\n", "\r\n", "\rx", "\f", "\u2028", "\x85", "y" * 3000]


@pytest.mark.parametrize("encoding", CODECS)
def test_positions_are_those_of_the_plain_text(encoding):
    codec, unit = CODECS[encoding]
    for seed in range(40):
        random = Random(seed)
        chunks = ["".join(random.choices(PARTS, k=random.randrange(5))) for _ in range(6)]
        text, buffer = "".join(chunks), Buffer(chunks)
        for offset in {0, len(text), *buffer.starts, *random.choices(range(len(text) + 1), k=20)}:
            if text[max(offset - 1, 0) : offset + 1] == "\r\n":
                continue
            lines = re.split("\r\n|\r|\n", text[:offset])
            expected = (len(lines) - 1, len(lines[-1].encode(codec)) // unit)
            assert buffer.position(offset, encoding) == expected
            assert buffer.offset(*expected, encoding) == offset


def test_a_position_outside_the_text_moves_inside():
    buffer = Buffer(["a😀\r\n", "b"])
    assert buffer.offset(0, 99, "utf-16") == 2
    assert buffer.offset(0, 2, "utf-16") == 1
    assert buffer.offset(7, 0) == 5
