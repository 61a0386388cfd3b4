"""The parser against `text_format`: `python -m tests.fuzz.fuzz_parser -max_total_time=60`."""

import sys
import tempfile
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["tflsp.syntax"]):
    from tests.syntax.oracle import assert_agrees, described
    from tests.syntax.spellings import fields
    from tflsp.syntax.document import parse
    from tflsp.syntax.kind import Kind


def check(data):
    text = data.decode(errors="ignore")
    assert_agrees(text, Kind.META_GRAPH if "_def" in text[:20] else Kind.GRAPH_DEF)
    random = Random(len(text))
    start = random.randrange(len(text) + 1)
    end = min(start + random.randrange(4), len(text))
    edited = parse(text[:start] + text[end:]).edit(start, start, text[start:end])
    assert described(edited) == described(parse(text))


def main():
    with tempfile.TemporaryDirectory() as seeds:
        for seed in range(400):
            kind = (Kind.GRAPH_DEF, Kind.META_GRAPH)[seed % 2]
            text = fields(Random(seed), kind.descriptor, depth=3 + seed % 4)
            if len(text) < 500:
                Path(seeds, str(seed)).write_bytes(text.encode())
        for case in (Path(__file__).parents[1] / "cases").glob("*.pbtxt"):
            Path(seeds, case.name).write_bytes(case.read_bytes())
        atheris.Setup([*sys.argv, "-max_len=300", seeds], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
