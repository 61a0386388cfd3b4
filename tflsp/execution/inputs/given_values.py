"""The values that a user gives for inputs: from files, JSON or Python, fitted to each input."""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflsp.analysis.signatures.example_features import Feature
from tflsp.engine.client import Engine
from tflsp.engine.protocol import Array
from tflsp.errors import TflspError
from tflsp.execution.inputs.examples import ExampleText, given_examples
from tflsp.execution.inputs.images import image_pixels
from tflsp.execution.inputs.synthetic_values import as_dtype
from tflsp.graph.tensors import (
    NUMBER_STORAGE,
    TensorType,
    dtype_name,
    format_shape,
    shapes_agree,
)
from tflsp.graph.values import cast_numbers, encoded_strings
from tflsp.support.files import reading_error
from tflsp.support.names import quoted
from tflsp.support.option_names import option_name


class Fitted(NamedTuple):
    """A value of an input's dtype and shape, and what was done to make it one."""

    value: Array
    conversions: list[str]


def read_inputs(arguments: Iterable[str], folder: Path = Path()) -> dict[str, object]:
    """Return what `NAME=FILE`, `NAME=JSON` and `FILE.npz` give: a path or a value, by name."""
    given: dict[str, object] = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        archive = folder / os.path.expanduser(argument)
        if argument.lower().endswith(".npz") and (not equals or os.path.isfile(archive)):
            entries: dict[str, object] = dict(arrays_in(archive))
        elif name and equals:
            entries = {name: _file_or_json(name, text, folder)}
        else:
            is_body = argument.lower().endswith(".json")
            hint = f"; the body of a request goes in {option_name('request')}" if is_body else ""
            raise TflspError(f"the input {argument} is not NAME=FILE, NAME=JSON or FILE.npz{hint}")
        if twice := entries.keys() & given.keys():
            raise TflspError(f"the input {quoted(min(twice))} is given twice")
        given |= entries
    return given


def fit(
    name: str, given: object, wanted: TensorType, engine: Engine, features: Sequence[Feature] = ()
) -> Fitted:
    """Return a path's content or a value as the input takes it; raise if it cannot be that.

    `features` are those of an input that the model parses as examples.
    """
    conversions: list[str] = []
    dtype = dtype_name(wanted.dtype)
    if isinstance(given, Path) and (not features or given.suffix.lower() == ".json"):
        given = _content(given, wanted, engine, conversions)
    if isinstance(given, dict) and given.keys() & {"instances", "inputs", "examples"} - {
        f.name for f in features
    }:
        raise TflspError(f"that is the body of a request; give it with {option_name('request')}")
    if features and (found := given_examples(given, features)):
        is_one = wanted.shape == () and (len(found[0]) == 1 or isinstance(given, Path))
        given, conversions = found[0][0] if is_one else found[0], [found[1]]
    elif isinstance(given, Path):
        given = _content(given, wanted, engine, conversions)
    expected = f"the input {quoted(name)} is {wanted}"
    try:
        # NumPy's own strings would lose trailing null bytes.
        value = np.asarray(given, object if dtype == "string" else None)
    except ValueError:
        raise TflspError(f"{expected}, but the rows given differ in length") from None
    if dtype == "string":
        converted = encoded_strings(value)
    else:
        converted = _as_numbers(value, dtype)
        if isinstance(given, np.ndarray) and converted is not None and value.dtype.name != dtype:
            conversions.append(f"converted from {value.dtype.name}")
    if converted is None:
        raise TflspError(f"{expected}, but not all the values given can be {dtype}")
    if not shapes_agree(wanted.shape, converted.shape):
        if not shapes_agree(wanted.shape, (1, *converted.shape)):
            shape = format_shape(converted.shape)
            raise TflspError(f"{expected}, but the value given has the shape {shape}")
        converted = converted[np.newaxis]
        conversions.append("made a batch of 1")
    return Fitted(converted, conversions)


def _file_or_json(name: str, text: str, folder: Path) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        path = folder / os.path.expanduser(text)
        if os.path.exists(path):
            return path
    if re.match(r"\s*features\s*[:{<]", text):
        return ExampleText(text)
    raise TflspError(
        f"the value of {quoted(name)}, {quoted(text)}, is neither a file nor JSON,"
        ' such as [[1, 2]] or ["a", "b"]'
    )


def arrays_in(path: Path) -> dict[str, Array]:
    """Return the arrays of an `.npz` file by name, or that of an `.npy` file under ""."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise reading_error(path, error) from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise TflspError(
            f"{path} is damaged, or holds pickled objects; save numbers or strings with numpy.save"
        ) from None


def _content(path: Path, wanted: TensorType, engine: Engine, conversions: list[str]) -> object:
    if path.suffix.lower() in (".npy", ".npz"):
        arrays = list(arrays_in(path).values())
        if len(arrays) != 1:
            raise TflspError(f"{path} holds {len(arrays)} arrays; give it without a name")
        return arrays[0]
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return json.loads(content)
    except OSError as error:
        raise reading_error(path, error) from None
    except (ValueError, RecursionError) as error:
        raise TflspError(f"{path} is not JSON: {error}") from None
    if dtype_name(wanted.dtype) == "string":
        conversions.append(f"the bytes of {path}")
        return content
    return image_pixels(path, content, wanted, engine, conversions)


def _as_numbers(value: Array, dtype: str) -> Array | None:
    """Return the values as `dtype`; None if that would do more than round floats."""
    if value.dtype.name == dtype or value.dtype.names == (dtype,):
        return value
    if dtype not in NUMBER_STORAGE:
        raise TflspError(f"NumPy has no {dtype}; feed a later node of another dtype")
    cast = cast_numbers(value, dtype)
    return None if cast is None else as_dtype(cast, dtype)
