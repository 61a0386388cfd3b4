"""The warm-up requests that TensorFlow Serving replays when it loads a model.

The file holds TFRecords, each a `PredictionLog`. If one request fails, the model is not served.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from tflsp.errors import TflspError
from tflsp.graph.model import Graph, Model
from tflsp.graph.reading import read_content, read_model
from tflsp.graph.tensors import tensor_type
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import (
    DEFAULT_SIGNATURE,
    SERVING_TAG,
    Signature,
    SignatureTensor,
    meta_graph_of,
)
from tflsp.saved_model.parts import WARMUP_FILE
from tflsp.support.names import quoted
from tflsp.support.tfrecord import framed, records_in
from tflsp.support.wording import listed_names
from tflsp.syntax.declared_types import declared_types
from tflsp.syntax.equality import deterministic_bytes
from tflsp.syntax.schema import Proto, protos

_MOST_RECORDS = 1000
# The fields of Serving's messages that name a signature or a key, as (name, number, type). Serving
# is not installed with TensorFlow, and protobuf preserves the fields that are left out here.
_SCHEMA = {
    "PredictionLog": [
        ("classify", 2, "ExampleLog"),
        ("regress", 3, "ExampleLog"),
        ("multi_inference", 4, "MultiInferenceLog"),
        ("predict", 6, "PredictLog"),
    ],
    "ExampleLog": [("request", 1, "Task")],
    "MultiInferenceLog": [("request", 1, "MultiInferenceRequest")],
    "MultiInferenceRequest": [("tasks", 1, "repeated Task")],
    "Task": [("model_spec", 1, "ModelSpec")],
    "PredictLog": [("request", 1, "PredictRequest")],
    "PredictRequest": [
        ("model_spec", 1, "ModelSpec"),
        ("inputs", 2, "repeated Input"),
        ("output_filter", 3, "repeated string"),
    ],
    "Input": [("key", 1, "string"), ("tensor", 2, "bytes")],
    "ModelSpec": [("signature_name", 3, "string")],
}


def warmup_problems(model: Model) -> list[str]:
    """Return why Serving would reject a model's warm-up requests, as saving the model writes them.

    Each reason is a clause that starts with "request N", or with "it" for the whole file.
    """
    graph = _served_graph(model)
    if graph is None:
        return []
    try:
        logs = _followed_logs(model)
    except TflspError as error:
        return [str(error)]
    problems: dict[str, str] = {}
    for number, log in enumerate(logs, 1):
        for request in _requests(log):
            if problem := _problem(request, graph):
                problems.setdefault(problem, f"request {number} {problem}")
    if len(logs) > _MOST_RECORDS:
        return [f"it has {len(logs)} requests, and at most {_MOST_RECORDS} are allowed"]
    return list(problems.values())


def updated_warmup_file(model: Model, saved: Model | None = None) -> bytes | None:
    """Return the warm-up file with an edited model's names; None if it needs no change.

    `saved` is the model that the requests were written for, by default the one in the folder.
    """
    try:
        logs = _followed_logs(model, saved)
        is_changed = logs != _read_logs(model)
    except TflspError:
        return None
    return b"".join(framed(deterministic_bytes(log)) for log in logs) if is_changed else None


def has_same_requests(file: Path, other: Path) -> bool:
    """Return whether two warm-up files can be read and differ at most in the order of inputs."""
    try:
        sides = [list(map(_log_class().FromString, _records(each))) for each in (file, other)]
    except (TflspError, DecodeError):
        return False
    # Protobuf writes a map in any order.
    for log in (log for logs in sides for log in logs if log.HasField("predict")):
        log.predict.request.inputs.sort(key=lambda entry: entry.key)
    return sides[0] == sides[1]


def _followed_logs(model: Model, saved: Model | None = None) -> list[Proto]:
    """Return the logs, with the signatures and keys renamed as in the model since it was saved."""
    logs, graph = _read_logs(model), _served_graph(model)
    requests = [request for log in logs for request in _requests(log)]
    failing = [request for request in requests if graph and _problem(request, graph)]
    if not failing or graph is None or model.path is None:
        return logs
    try:
        old = _served_graph(saved or read_model(model.path))
    except TflspError:
        return logs
    if old is not None:
        for request in failing:
            _follow(request, meta_graph_of(old).signatures, meta_graph_of(graph).signatures)
    return logs


def _follow(request: Proto, old: Mapping[str, Signature], new: Mapping[str, Signature]) -> None:
    name = _signature_name(request)
    if name not in old:
        return
    if name not in new:
        # A renamed signature has the same tensors, or else is the only new one.
        added = [new[key] for key in new if key not in old]
        same = [s for s in added if [*s.outputs.values()] == [*old[name].outputs.values()]]
        if len(same or added) != 1:
            return
        request.model_spec.signature_name = (same or added)[0].key
    before, after = old[name], new[_signature_name(request)]
    if request.DESCRIPTOR.name == "PredictRequest":
        inputs = _renamed_keys(before.inputs, after.inputs)
        for entry in request.inputs:
            entry.key = inputs.get(entry.key, entry.key)
        outputs = _renamed_keys(before.outputs, after.outputs)
        request.output_filter[:] = [outputs.get(key, key) for key in request.output_filter]


def _renamed_keys(
    old: Mapping[str, SignatureTensor], new: Mapping[str, SignatureTensor]
) -> dict[str, str]:
    """Return the new key of each old one: that of the same tensor, else the only one that fits."""
    keys = {tensor: key for key, tensor in new.items()}
    renamed = {key: keys[tensor] for key, tensor in old.items() if tensor in keys}
    for key in sorted(old.keys() - new.keys() - renamed.keys()):
        added = new.keys() - old.keys() - set(renamed.values())
        if len(fitting := [other for other in added if new[other].type == old[key].type]) == 1:
            renamed[key] = fitting[0]
    return renamed


def _problem(request: Proto, graph: Graph) -> str | None:
    name = _signature_name(request)
    signature = meta_graph_of(graph).signatures.get(name)
    if signature is None:
        return f"asks for signature {quoted(name)}, which the model does not have"
    if request.DESCRIPTOR.name != "PredictRequest":
        return None
    assert graph.meta is not None
    sent = {entry.key: entry.tensor for entry in request.inputs}
    optional = graph.meta.signature_def[name].defaults.keys()
    where = f"signature {quoted(name)}"
    if extra := sorted(sent.keys() - signature.inputs.keys()):
        return f"sends {listed_names(extra)}, but {where} takes {listed_names(signature.inputs)}"
    if missing := sorted(signature.inputs.keys() - sent.keys() - optional):
        return f"does not send {listed_names(missing)}, which {where} needs"
    if unknown := sorted(set(request.output_filter) - signature.outputs.keys()):
        return f"asks for {listed_names(unknown)}, which {where} does not return"
    for key, wire in sorted(sent.items()):
        try:
            tensor = protos.TensorProto.FromString(wire)
        except DecodeError:
            return f"sends a damaged tensor as {quoted(key)}"
        given = tensor_type(tensor)
        stated = signature.inputs[key]
        # A session checks the dtype of a fed tensor, but not its shape.
        if given.dtype != stated.type.dtype:
            return f"sends {given} as {quoted(key)}, but {where} takes {stated.type}"
    return None


def _signature_name(request: Proto) -> str:
    return str(request.model_spec.signature_name) or DEFAULT_SIGNATURE


def _served_graph(model: Model) -> Graph | None:
    return next((graph for graph in model.graphs if set(graph.tags) == {SERVING_TAG}), None)


def _requests(log: Proto) -> Iterable[Proto]:
    for field, entry in log.ListFields():
        yield from entry.request.tasks if field.name == "multi_inference" else [entry.request]


def _read_logs(model: Model) -> list[Proto]:
    """Return the `PredictionLog`s in a model's folder. Raises `TflspError` if they are damaged."""
    folder = folder_of(model)
    if folder is None or not (folder.path / WARMUP_FILE).is_file():
        return []
    try:
        return list(map(_log_class().FromString, _records(folder.path / WARMUP_FILE)))
    except DecodeError:
        raise TflspError("it has a record that is not a PredictionLog") from None


def _records(file: Path) -> Iterator[bytes]:
    return records_in(io.BytesIO(read_content(file)))


@cache
def _log_class() -> Any:
    pool = declared_types("serving", _SCHEMA, syntax="proto3")
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("serving.PredictionLog"))
