"""The jobs that the worker takes, with the types of their arguments and results.

To add one, declare it here, write its function in `jobs/`, and pair the two in
`jobs/handlers.py`. mypy then checks the function and every `Engine.call` against the declaration.
All values are pickled, so protobuf messages travel as bytes.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar, TypeVarTuple

from tflsp.errors import TflspError

# A command imports this before it starts the worker, which would wait for NumPy and protobuf.
if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflsp.engine.converted_messages import ConvertedFile, ConvertedInterface, ConvertedTensor
    from tflsp.engine.inference_messages import InferenceReply, InferenceRequest
    from tflsp.graph.tensors import TensorType

    # Strings are `bytes` objects in an array of dtype `object`.
    Array: TypeAlias = NDArray[Any]
else:
    Array = Any

# Values by tensor name, such as `x:0`.
Feeds: TypeAlias = Mapping[str, Array]

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

# On the command line of a worker whose jobs import all of TensorFlow.
PUBLIC_API_FLAG = "--public-api"

_FAILED_NODE = re.compile(r"\{\{node (\S+?)\}\}|[Nn]ode '(\S+?)'")


@dataclass(frozen=True)
class Job(Generic[Result, *Arguments]):
    """A job of the worker. Its type parameters are its result, then its arguments."""

    name: str


class JobCall(NamedTuple):
    """What the worker reads from its standard input."""

    job_name: str
    arguments: tuple[object, ...]
    deadline_seconds: float


class JobReply(NamedTuple):
    """What the worker writes back: a result, an error, or why TensorFlow does not load."""

    result: Any = None
    error: TflspError | None = None
    load_failure: str | None = None


class TensorFlowError(TflspError):
    """TensorFlow refused or failed at a job, and the worker is still alive."""

    def __str__(self) -> str:
        return f"TensorFlow failed: {self.reason}"

    @property
    def reason(self) -> str:
        """TensorFlow's own message."""
        return str(self.args[0])

    @property
    def node(self) -> str | None:
        """The name of the node that the message blames, if any."""
        named = _FAILED_NODE.search(self.reason)
        return (named[1] or named[2]) if named else None


class SavedTensor(NamedTuple):
    """A tensor to write. `value` is an array, or its key in the checkpoint that is copied."""

    key: str
    value: Array | str
    dtype: int


class UpstreamPass(NamedTuple):
    """The arguments of TensorFlow's Graph Transform Tool."""

    graph_def: bytes
    inputs: Sequence[str]
    outputs: Sequence[str]
    transforms: str


class SetupStep(NamedTuple):
    """Nodes to run for their effect, such as assigning variables."""

    targets: Sequence[str]
    feeds: Feeds


class FetchGroup(NamedTuple):
    """One `Session.run`: the tensors to fetch, and the nodes that run with them."""

    tensors: Sequence[str]
    targets: Sequence[str] = ()


class SessionRequest(NamedTuple):
    """One session: the `setup` steps in order, then `fetches` for each entry of `feeds`.

    With `keeps_session`, the next job may use it again if that has the same graph. Its `setup`
    runs all the same, and must leave the state as a new session's would be. Ops that read
    files find a relative path in `folder`.
    """

    graph_def: bytes
    setup: Sequence[SetupStep]
    feeds: Sequence[Feeds]
    fetches: Sequence[FetchGroup]
    keeps_session: bool = False
    folder: str = "."


class RunResult(NamedTuple):
    """The fetched values for one set of feeds; with an `error`, there are none."""

    values: list[Array]
    error: TensorFlowError | None = None


class Timing(NamedTuple):
    """The median time of some runs. If they were traced, `steps` has it by name and op."""

    seconds: float
    runs: int
    steps: Mapping[tuple[str, str], float]


class SavedModelToConvert(NamedTuple):
    """A SavedModel for a converter, with the tags and the signatures to convert."""

    path: str
    tags: list[str]
    signatures: Sequence[str]


class FrozenGraphFile(NamedTuple):
    """A binary GraphDef for a converter. `inputs` has each one's shape, where known."""

    path: str
    inputs: Mapping[str, Sequence[int | None] | None]
    outputs: Sequence[str]


# The codes for an op that tf2onnx has no rule for, and for a result that onnxruntime rejects.
UNSUPPORTED_OP = "UNSUPPORTED_OP"
NOT_LOADED = "NOT_LOADED"


class ConverterRefusal(NamedTuple):
    """An error of a converter. For TFLite, `code` is its own, such as `ERROR_NEEDS_FLEX_OPS`.

    `location` has the node and then the calls that lead to it, as `name` or `name@function`.
    """

    message: str
    code: str = ""
    op: str = ""
    location: tuple[str, ...] = ()
    signature: str | None = None


GRAPH_VERSION: Job[int] = Job("graph_version")
# A serialized `OpList`.
REGISTERED_OPS: Job[bytes] = Job("registered_ops")
# The names of the registered ops that have no kernel for the CPU.
OPS_WITHOUT_CPU_KERNEL: Job[list[str]] = Job("ops_without_cpu_kernel")
# A message for each private name of TensorFlow that tflsp uses and this release lacks.
MISSING_NAMES: Job[list[str]] = Job("missing_names")
INFER_SHAPES: Job[InferenceReply, InferenceRequest] = Job("infer_shapes")
# These two take a checkpoint's path or glob.
LIST_TENSORS: Job[dict[str, TensorType], bytes] = Job("list_tensors")
# Also takes each tensor's dtype by key. In place of a result, a string says why reading failed.
READ_TENSORS: Job[list[Array | str], bytes, Mapping[str, int]] = Job("read_tensors")
# Takes the prefix to write, and the checkpoint to copy from.
WRITE_SHARD: Job[None, bytes, bytes | None, Sequence[SavedTensor]] = Job("write_shard")
# Takes the shards' prefixes, and that of the result.
MERGE_SHARDS: Job[None, Sequence[bytes], bytes] = Job("merge_shards")
# These two need an `Engine` with `uses_public_api`.
CONVERT_TO_TFLITE: Job[list[ConverterRefusal], SavedModelToConvert | FrozenGraphFile] = Job(
    "tflite"
)
CONVERT_TO_ONNX: Job[list[ConverterRefusal], SavedModelToConvert | FrozenGraphFile] = Job("onnx")
# These three load LiteRT or onnxruntime, so they get an `Engine` of their own.
DESCRIBE_CONVERTED: Job[ConvertedInterface, ConvertedFile] = Job("describe_converted")
RUN_CONVERTED: Job[list[dict[str, Array] | TflspError], ConvertedFile, Sequence[Feeds]] = Job(
    "run_converted"
)
TRACE_CONVERTED: Job[list[ConvertedTensor], ConvertedFile, Feeds] = Job("trace_converted")
# A serialized `GraphDef`.
TRANSFORM_GRAPH: Job[bytes, UpstreamPass] = Job("transform_graph")
# These take the `module` attr of an `XlaCallModule`.
PRINT_STABLEHLO: Job[str, bytes] = Job("print_stablehlo")
STRIP_STABLEHLO: Job[bytes, bytes] = Job("strip_stablehlo")
RUN_GRAPH: Job[list[RunResult], SessionRequest] = Job("run_graph")
# With True, the graph is optimized as a server does it. Otherwise its steps are traced.
TIME_GRAPH: Job[Timing, SessionRequest, bool] = Job("time_graph")
