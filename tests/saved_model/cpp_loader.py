"""TensorFlow's C++ loader, which TensorFlow Serving uses, called through the C API in the wheel."""

import ctypes
import os
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

_LIBRARY = "python/_pywrap_tensorflow_common.dll" if os.name == "nt" else "libtensorflow_cc.so.2"
_STRING_SIZE = 24  # of a `TF_TString`


class _Output(Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


_P = c_void_p
# The result type and the argument types of each function that is called.
_PROTOTYPES = {
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_DeleteBuffer": (None, _P),
    "TF_DeleteGraph": (None, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_DeleteStatus": (None, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_GetCode": (c_int, _P),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBuffer": (POINTER(_Buffer),),
    "TF_NewGraph": (_P,),
    "TF_NewSessionOptions": (_P,),
    "TF_NewStatus": (_P,),
    "TF_NumDims": (c_int, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_StringCopy": (None, _P, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
    "TF_StringInit": (None, _P),
    "TF_TensorByteSize": (c_size_t, _P),
    "TF_TensorData": (_P, _P),
    "TF_TensorType": (c_int, _P),
}


@cache
def _api():
    import tensorflow as tf

    library = ctypes.CDLL(str(Path(tf.__file__).parent / _LIBRARY))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@contextmanager
def _status():
    """Give a `TF_Status`, and raise TensorFlow's exception for it if the block has set an error."""
    from tensorflow.python.framework.errors_impl import exception_type_from_error_code

    api = _api()
    status = api.TF_NewStatus()
    try:
        yield status
        if code := api.TF_GetCode(status):
            message = api.TF_Message(status).decode(errors="replace")
            raise exception_type_from_error_code(code)(None, None, message)
    finally:
        api.TF_DeleteStatus(status)


class ServedModel:
    """A SavedModel as a server holds it. Use it in a `with` statement; `meta` is its meta graph."""

    def __init__(self, folder, tags=("serve",), config=None):
        import tensorflow as tf

        api = _api()
        with ExitStack() as cleanup:
            options, self._graph = api.TF_NewSessionOptions(), api.TF_NewGraph()
            buffer = api.TF_NewBuffer()
            cleanup.callback(api.TF_DeleteSessionOptions, options)
            cleanup.callback(api.TF_DeleteGraph, self._graph)
            cleanup.callback(api.TF_DeleteBuffer, buffer)
            if config is not None:
                with _status() as status:
                    api.TF_SetConfig(options, config.SerializeToString(), config.ByteSize(), status)
            names = _array(c_char_p, [tag.encode() for tag in tags])
            with _status() as status:
                self._session = api.TF_LoadSessionFromSavedModel(
                    options,
                    None,
                    os.fsencode(folder),
                    names,
                    len(tags),
                    self._graph,
                    buffer,
                    status,
                )
            meta = ctypes.string_at(buffer.contents.data, buffer.contents.length)
            self.meta = tf.compat.v1.MetaGraphDef.FromString(meta)
            self._cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self._cleanup, _status() as status:
            _api().TF_DeleteSession(self._session, status)

    @property
    def signatures(self):
        """The signatures that a client can call, sorted by name."""
        signatures = sorted(self.meta.signature_def.items())
        return {name: s for name, s in signatures if not name.startswith("__saved_model_")}

    def with_defaults(self, signature, request):
        """Return the request with the default of each input that it leaves out."""
        import tensorflow as tf

        defaults = self.signatures[signature].defaults
        return {key: tf.make_ndarray(value) for key, value in defaults.items()} | request

    def answer(self, signature, request):
        """Return a signature's outputs, keyed as by `tensor_names`. No input is converted."""
        served, request = self.signatures[signature], self.with_defaults(signature, request)
        inputs, outputs = tensor_names(served.inputs), tensor_names(served.outputs)
        feeds = [(inputs[key], value) for key, value in request.items()]
        return dict(zip(outputs, self.run(list(outputs.values()), feeds), strict=True))

    def run(self, fetches, feeds):
        """Return the arrays of the named tensors. `feeds` are pairs of a name and an array."""
        api = _api()
        inputs = _array(_Output, [self._output(name) for name, _ in feeds])
        outputs = _array(_Output, [self._output(name) for name in fetches])
        values = _array(c_void_p, [_to_tensor(np.asarray(value)) for _, value in feeds])
        results = (c_void_p * len(fetches))()
        fed, fetched = (inputs, values, len(feeds)), (outputs, results, len(fetches))
        try:
            with _status() as status:
                api.TF_SessionRun(self._session, None, *fed, *fetched, None, 0, None, status)
            return [_to_array(tensor) for tensor in results]
        finally:
            for tensor in (*values, *results):
                api.TF_DeleteTensor(tensor)

    def _output(self, name):
        node, _, port = name.partition(":")
        operation = _api().TF_GraphOperationByName(self._graph, node.encode())
        if not operation:
            raise KeyError(f"the graph has no tensor {name!r}")
        return _Output(operation, int(port or 0))


def tensor_names(infos):
    """Return the tensors of a signature's inputs or outputs, by key.

    A sparse or ragged value has several, under `key.0`, `key.1` and so on, in `tf.nest`'s order.
    """
    names = {}
    for key, info in sorted(infos.items()):
        sparse = info.coo_sparse
        if info.HasField("coo_sparse"):
            parts = sparse.indices_tensor_name, sparse.values_tensor_name
            parts += (sparse.dense_shape_tensor_name,)
        elif info.HasField("composite_tensor"):
            parts = [part.name for part in info.composite_tensor.components]
        else:
            names[key] = info.name
            continue
        names |= {f"{key}.{index}": name for index, name in enumerate(parts)}
    return names


def _array(kind, items):
    return (kind * len(items))(*items)


def _to_tensor(array):
    import tensorflow as tf

    api, dtype = _api(), tf.as_dtype(array.dtype)
    size = array.size * _STRING_SIZE if dtype == tf.string else array.nbytes
    shape = _array(c_int64, array.shape)
    tensor = api.TF_AllocateTensor(dtype.as_datatype_enum, shape, array.ndim, size)
    data = api.TF_TensorData(tensor)
    if dtype == tf.string:
        for index, text in enumerate(map(tf.compat.as_bytes, array.flat)):
            api.TF_StringInit(data + index * _STRING_SIZE)
            api.TF_StringCopy(data + index * _STRING_SIZE, text, len(text))
    elif size:
        ctypes.memmove(data, array.tobytes(), size)
    return tensor


def _to_array(tensor):
    import tensorflow as tf

    api = _api()
    dtype, data = tf.as_dtype(api.TF_TensorType(tensor)), api.TF_TensorData(tensor)
    shape = [api.TF_Dim(tensor, axis) for axis in range(api.TF_NumDims(tensor))]
    size = api.TF_TensorByteSize(tensor)
    if dtype != tf.string:
        content = bytearray(ctypes.string_at(data, size))
        return np.frombuffer(content, dtype.as_numpy_dtype).reshape(shape)
    texts = [
        ctypes.string_at(api.TF_StringGetDataPointer(text), api.TF_StringGetSize(text))
        for text in (data + index * _STRING_SIZE for index in range(np.prod(shape, dtype=int)))
    ]
    return np.array(texts, object).reshape(shape)
