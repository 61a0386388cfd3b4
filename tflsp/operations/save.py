"""Writing a model as text or binary. A failure leaves the old file whole."""

import codecs
import os
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import EncodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tflsp.edit.writer.messages import changed_fields
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.reading import MAX_FILE_SIZE
from tflsp.operations.load import require_undamaged
from tflsp.support.files import write_atomically
from tflsp.support.names import quoted
from tflsp.syntax.document import parse
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.kind import Kind
from tflsp.syntax.printer import print_message
from tflsp.syntax.schema import Proto, protos


def save_model(model: Model, path: str | Path, as_text: bool | None = None) -> Path:
    """Write a model and return the file's path. By default it is text if it ends in `.pbtxt`."""
    file, is_text = destination(model, path, as_text)
    if not is_text:
        write_atomically(file, serialized(model))
    else:
        save_text(text_of(model), file, model.has_bom)
    return file


def destination(model: Model, path: str | Path, as_text: bool | None) -> tuple[Path, bool]:
    """Return the file to write, and whether as text. A SavedModel's folder means its file."""
    file = Path(path)
    is_new_folder = model.kind is Kind.SAVED_MODEL and not file.suffix and not file.exists()
    if is_new_folder or (str(path).endswith(("/", os.sep)) and not file.is_dir()):
        raise TflspError(f"there is no folder {file}; make it first, or name the file to write")
    if file.is_dir():
        if model.kind is not Kind.SAVED_MODEL:
            raise TflspError(f"{file} is a folder; name the file to write")
        has_text = (file / "saved_model.pbtxt").exists() and not (file / "saved_model.pb").exists()
        is_text = has_text if as_text is None else as_text
        file /= "saved_model.pbtxt" if is_text else "saved_model.pb"
    return file, file.suffix.lower() == ".pbtxt" if as_text is None else as_text


def why_unloadable(source: Model, file: Path) -> str | None:
    """Return why TensorFlow would not load a SavedModel from where it was written, or None."""
    if source.kind is not Kind.SAVED_MODEL or file.stem != "saved_model":
        return None
    if file.suffix == ".pbtxt" and file.with_suffix(".pb").exists():
        return f"TensorFlow loads {file.with_suffix('.pb')} instead, as long as that is there"
    if source.path is None:
        return None
    parts = (source.path.parent / name for name in ("variables", "assets"))
    filled = (part for part in parts if part.is_dir() and any(part.iterdir()))
    absent = [str(part) for part in filled if not (file.parent / part.name).exists()]
    return f"to load it, copy {' and '.join(absent)} into {file.parent}" if absent else None


def save_text(text: str, file: Path, with_bom: bool = False) -> None:
    """Write a text atomically, as UTF-8."""
    write_atomically(file, codecs.BOM_UTF8 * with_bom + text.encode())


def serialized(model: Model) -> bytes:
    """Return a model in binary format. Raises `TflspError` if it is damaged or too large."""
    message = require_undamaged(model).message() if model.binary is None else model.binary
    too_large = TflspError("the graph is larger than 2 GiB, the most that protobuf can hold")
    try:
        content = deterministic_bytes(message)
    except EncodeError:
        raise too_large from None
    if len(content) >= MAX_FILE_SIZE:
        raise too_large
    return content


def text_of(model: Model) -> str:
    """Return a model in text format. Raises `TflspError` if that would lose unknown fields."""
    if model.document is not None:
        require_undamaged(model)
        return model.document.buffer.text()
    assert model.binary is not None
    known = deepcopy(model.binary)
    known.DiscardUnknownFields()
    if known.ByteSize() != model.binary.ByteSize():
        raise _loss(model, known)
    return print_message(known)


def exact_text_of(model: Model) -> str:
    """Return a model as text, after checking that it reads back to the same bytes."""
    text = text_of(model)
    if model.binary is None or deterministic_bytes(_read_back(model, text)) == deterministic_bytes(
        model.binary
    ):
        return text
    # An expanded `Any` may be serialized in another order. Its bare bytes cannot.
    no_types: Any = DescriptorPool()
    text = text_format.MessageToString(model.binary, descriptor_pool=no_types)
    if deterministic_bytes(read_back := _read_back(model, text)) != deterministic_bytes(
        model.binary
    ):
        raise _loss(model, read_back)
    return text


def _read_back(model: Model, text: str) -> Proto:
    return getattr(protos, model.kind.value).FromString(parse(text, model.kind).wire())


def _loss(model: Model, kept: Proto) -> TflspError:
    steps = list(_way_to_difference(model.binary, kept))
    return TflspError(
        f"{model.label} cannot be written as text without loss: {' > '.join(steps[:-1]) or 'it'}"
        f" has {steps[-1]}. Keep it binary, or use `tflsp convert --force` to accept the loss"
    )


def _way_to_difference(whole: Proto, kept: Proto) -> Iterator[str]:
    """Yield the fields that lead to the first loss, and then what it is."""
    while not len(unknown := UnknownFieldSet(whole)):
        name = next(iter(changed_fields(whole, kept)), None)
        if name is None or whole.DESCRIPTOR.fields_by_name[name].message_type is None:
            yield "a value that text cannot spell bit for bit, such as a NaN with a sign or payload"
            return
        whole, kept = getattr(whole, name), getattr(kept, name)
        if not hasattr(whole, "ListFields"):
            keys = sorted(whole) if hasattr(whole, "keys") else range(len(whole))
            key = next(
                key
                for key in keys
                if deterministic_bytes(whole[key]) != deterministic_bytes(kept[key])
            )
            whole, kept = whole[key], kept[key]
            key = getattr(whole, "name", "") or key
            name += f" {quoted(key) if isinstance(key, str) else key}"
        yield name
    yield f"a field numbered {unknown[0].field_number} that the installed TensorFlow does not know"
