"""Builds the message of a SavedModel without an object graph, which both loaders accept."""

from collections.abc import Mapping, Sequence

from tflsp.graph.tensors import shape_to_proto
from tflsp.saved_model.meta_graph import (
    DEFAULT_SIGNATURE,
    INIT_OP_SIGNATURE,
    SERVING_TAG,
    Asset,
    SignatureTensor,
)
from tflsp.syntax.schema import Proto, protos


def served_model(
    graph_def: Proto,
    inputs: Mapping[str, SignatureTensor],
    outputs: Mapping[str, SignatureTensor],
    assets: Sequence[Asset],
    init_op: str | None,
    saver: tuple[Proto, Sequence[Proto]] | None,
) -> Proto:
    """Return a `SavedModel` with one signature. `saver` is a `SaverDef` and its `VariableDef`s."""
    message = protos.SavedModel(saved_model_schema_version=1)
    meta = message.meta_graphs.add(graph_def=graph_def)
    meta.meta_info_def.tags.append(SERVING_TAG)
    signature = meta.signature_def[DEFAULT_SIGNATURE]
    signature.method_name = "tensorflow/serving/predict"
    for infos, tensors in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for key, tensor in tensors.items():
            infos[key].name, infos[key].dtype = tensor.name, tensor.type.dtype
            infos[key].tensor_shape.CopyFrom(shape_to_proto(tensor.type.shape))
    for asset in assets:
        meta.asset_file_def.add(filename=asset.filename).tensor_info.name = asset.tensor
    if init_op is not None:
        meta.signature_def[INIT_OP_SIGNATURE].outputs[INIT_OP_SIGNATURE].name = init_op
    if saver is not None:
        meta.saver_def.CopyFrom(saver[0])
        # `tf.saved_model.load` makes a `tf.Variable` of each.
        variables = meta.collection_def["variables"].bytes_list.value
        variables.extend(variable.SerializeToString() for variable in saver[1])
    return message
