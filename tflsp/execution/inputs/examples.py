"""Serialized `tf.train.Example`s from JSON objects, text format, or a TFRecord file."""

import base64
import gzip
import zlib
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from tflsp.analysis.signatures.example_features import Feature
from tflsp.errors import TflspError
from tflsp.graph.file_kinds import TEXT_SUFFIXES
from tflsp.graph.tensors import dtype_name, element_count
from tflsp.support.names import did_you_mean, quoted
from tflsp.support.tfrecord import records_in, starts_with_record
from tflsp.support.wording import counted, how_many
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.schema import Proto, protos

_MOST_RECORDS = 32
_LISTS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}
_DTYPES = {kind: dtype for dtype, kind in _LISTS.items()}


class ExampleText(str):
    """One example in protobuf text format, as opposed to a string to feed."""


def given_examples(given: object, features: Sequence[Feature]) -> tuple[list[bytes], str] | None:
    """Return the examples that a user's value or file holds, and their origin; else None."""
    if isinstance(given, Path):
        return _in_file(given, features)
    if isinstance(given, ExampleText):
        return [_from_text(given, "the example", features)], "an Example from text"
    objects = [given] if isinstance(given, Mapping) else given
    if not isinstance(objects, list) or not objects or not isinstance(objects[0], Mapping):
        return None
    examples = [example_of(each, features, widens=True) for each in objects]
    for example in examples:
        _require_known(example, features)
    return [checked(e, features) for e in examples], f"{counted(len(objects), 'Example')} from JSON"


def example_of(values: object, features: Sequence[Feature], widens: bool = False) -> Proto:
    """Return the example that TensorFlow Serving makes of a JSON object.

    With `widens`, a whole number is a float where the feature is one.
    """
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise TflspError('an example must be an object of features, such as {"age": 30}')
    floats = {each.name for each in features if widens and dtype_name(each.type.dtype) == "float32"}
    example = protos.Example()
    for name, given in values.items():
        feature = example.features.feature[name]
        for item in given if isinstance(given, list | tuple) else [given]:
            value = item.item() if isinstance(item, np.generic) else item
            if isinstance(value, int | float):
                kind = "float_list" if isinstance(value, float) or name in floats else "int64_list"
                value = int(value) if isinstance(value, bool) else value
            elif (value := bytes_of(value)) is not None:
                kind = "bytes_list"
            else:
                raise TflspError(
                    f"the feature {quoted(name)} must be a number, a string or a flat list of them"
                )
            if feature.WhichOneof("kind") not in (None, kind):
                raise TflspError(f"the feature {quoted(name)} mixes values of two types")
            try:
                getattr(feature, kind).value.append(value)
            except (ValueError, OverflowError, TypeError):
                raise TflspError(
                    f"the feature {quoted(name)} has a value beyond {_DTYPES[kind]}"
                ) from None
    return example


def bytes_of(value: object) -> bytes | None:
    """Return the bytes of a string or of `{"b64": "…"}`; None for any other JSON value."""
    if isinstance(value, str | bytes):
        return value.encode(errors="surrogatepass") if isinstance(value, str) else value
    if not is_base64_object(value):
        return None
    assert isinstance(value, Mapping)
    text = "".join(value["b64"].split()).rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise TflspError('a "b64" value is not base64; the URL-safe form is not taken') from None


def is_base64_object(value: object) -> bool:
    """Return whether a JSON value is `{"b64": "…"}`."""
    return isinstance(value, Mapping) and len(value) == 1 and isinstance(value.get("b64"), str)


def checked(example: Proto, features: Sequence[Feature]) -> bytes:
    """Return an example as bytes. Raises `TflspError` if the model's parser would reject it."""
    for wanted in features:
        feature, name = example.features.feature.get(wanted.name), quoted(wanted.name)
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind is None:
            if wanted.is_required:
                raise TflspError(f"an example lacks the feature {name}, a required {wanted.type}")
            continue
        dtype, count = dtype_name(wanted.type.dtype), len(getattr(feature, kind).value)
        if _DTYPES[kind] != dtype:
            is_whole = (_DTYPES[kind], dtype) == ("int64", "float32")
            advice = "; write a whole number with a point, as in 5.0" if is_whole else ""
            raise TflspError(f"the feature {name} is {dtype}, not {_DTYPES[kind]}{advice}")
        size = element_count(wanted.type.shape) if wanted.kind == "dense" else None
        if size is not None and count != size:
            raise TflspError(f"the feature {name} is {wanted.type}, not {how_many(count, 'value')}")
    return deterministic_bytes(example)


def _require_known(example: Proto, features: Sequence[Feature]) -> None:
    """Raise for a misspelled feature, which the parser would skip. Others may be labels."""
    absent = [each.name for each in features if each.name not in example.features.feature]
    for name in example.features.feature.keys() - {each.name for each in features}:
        if hint := did_you_mean(name, absent):
            raise TflspError(f"the model reads no feature {quoted(name)}{hint}")


def _from_text(text: str, label: str, features: Sequence[Feature]) -> bytes:
    try:
        return checked(text_format.Parse(text, protos.Example()), features)
    except text_format.ParseError as error:
        raise TflspError(f"{label} is not a tf.train.Example in text format: {error}") from None


def _in_file(path: Path, features: Sequence[Feature]) -> tuple[list[bytes], str] | None:
    try:
        if path.suffix.lower() in TEXT_SUFFIXES:
            return [_from_text(path.read_text("utf-8-sig"), str(path), features)], f"from {path}"
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            if not starts_with_record(file.read(12)):
                return None
            file.seek(0)
            try:
                records = list(islice(records_in(file), _MOST_RECORDS))
            except TflspError as error:
                raise TflspError(f"cannot read {path}: {error}") from None
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise TflspError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    return records, f"the first {counted(len(records), 'record')} of {path}"
