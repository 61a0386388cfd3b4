"""Fuzzes the `--transforms` grammar: python tests/fuzz/fuzz_grammar.py -max_total_time=60

Any text is refused with a message or read, and what was read prints to text that reads the same.
"""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["tflsp.transforms"]):
    from tflsp.errors import TflspError
    from tflsp.transforms.catalog import TRANSFORMS
    from tflsp.transforms.grammar import parse_calls, print_call
    from tflsp.transforms.pipeline import read_steps


def check(text):
    try:
        calls = parse_calls(text)
    except TflspError as error:
        assert str(error).isprintable()
        return
    assert parse_calls(" ".join(print_call(*call) for call in calls)) == calls
    with suppress(TflspError):
        assert len(read_steps(text)) == len(calls)


def test_one_input(data):
    check(data.decode(errors="surrogateescape"))
    # Chance alone would seldom spell a name, and so seldom reach the readers of arguments.
    provider = atheris.FuzzedDataProvider(data)
    transform = provider.PickValueInList([known for known in TRANSFORMS if known.arguments])
    arguments = [
        (argument.name, provider.ConsumeUnicodeNoSurrogates(provider.ConsumeIntInRange(0, 24)))
        for argument in transform.arguments
        if argument.required or provider.ConsumeBool()
    ]
    text = print_call(transform.name, arguments)
    assert parse_calls(text) == [(transform.name, arguments)]
    check(text)


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
