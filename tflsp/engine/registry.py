"""The installed TensorFlow's op definitions and their descriptions."""

import inspect
import json
import re
import threading
from functools import cache, lru_cache

from tflsp.engine.cache import cached, read_cached
from tflsp.engine.client import Engine
from tflsp.engine.protocol import OPS_WITHOUT_CPU_KERNEL, REGISTERED_OPS
from tflsp.graph.ops import Ops
from tflsp.syntax.schema import protos, tensorflow_folder

_OP_LIST = "ops"
_WRAPPER = re.compile(r'\ndef (\w+)\(.*\n  r"""((?s:.*?))"""')
_RAW_OP = re.compile(r'\n\w+ = tf_export\("raw_ops\.(\w+)"\)\(_ops\.to_raw_op\((\w+)\)\)')

_lock = threading.Lock()
_loaded: list[Ops] = []


def installed_ops(engine: Engine) -> Ops:
    """Return the installed TensorFlow's ops. Waits for the worker unless the cache has them."""
    return cached_ops() or _keep(cached(_OP_LIST, lambda: engine.call(REGISTERED_OPS)))


def cached_ops() -> Ops | None:
    """Return the installed TensorFlow's ops if they are cached, without waiting for it."""
    if _loaded:
        return _loaded[0]
    content = read_cached(_OP_LIST)
    return None if content is None else _keep(content)


def _keep(content: bytes) -> Ops:
    with _lock:
        if not _loaded:
            _loaded.append(Ops(protos.OpList.FromString(content).op))
    return _loaded[0]


@lru_cache(maxsize=1)
def ops_without_cpu_kernel(engine: Engine) -> frozenset[str]:
    """Return the installed TensorFlow's ops that a CPU cannot run, unless XLA compiles them."""
    names = cached("no-cpu-kernel", lambda: " ".join(engine.call(OPS_WITHOUT_CPU_KERNEL)).encode())
    return frozenset(names.decode().split())


@cache
def op_docs() -> dict[str, str]:
    """Return `tf.raw_ops.<Op>.__doc__` for each op that has one. Its first line is a summary."""
    docs: dict[str, str] = json.loads(cached("docs", lambda: json.dumps(_read_docs()).encode()))
    return docs


def _read_docs() -> dict[str, str]:
    # The registry has no descriptions. Reading the generated wrappers saves importing them.
    docs = {}
    for path in sorted((tensorflow_folder() / "python").rglob("gen_*.py")):
        source = path.read_text(encoding="utf-8")
        by_function = dict(_WRAPPER.findall(source))
        for op, function in _RAW_OP.findall(source):
            doc = inspect.cleandoc(by_function.get(function, ""))
            if doc:
                docs[op] = doc.removeprefix("TODO: add doc.")
    return docs
