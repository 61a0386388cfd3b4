"""Turns models into snapshots, reusing what it learned from the previous one."""

from dataclasses import replace

from tflsp.analysis.inference.batch_sizes import refused_batches
from tflsp.analysis.inference.bodies import Inference
from tflsp.analysis.inference.function_import import refused_by_load
from tflsp.analysis.inference.stated_shapes import refused_signatures
from tflsp.analysis.snapshot import Settings, Snapshot
from tflsp.analysis.targets.opencv import BinaryFile, binaries_beside, find_weights, is_for_opencv
from tflsp.analysis.targets.runtime import runtime_for
from tflsp.dialects.recognition import Recognition, recognize
from tflsp.dialects.watched_files import WatchedFiles
from tflsp.engine.client import Engine, shared_engine
from tflsp.engine.registry import cached_ops, installed_ops
from tflsp.errors import TflspError
from tflsp.graph.model import Model
from tflsp.graph.ops import Ops
from tflsp.saved_model.folder import folder_of, lies_outside_assets
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.parts import DEBUG_INFO_FILE, WARMUP_FILE
from tflsp.variables.tracker import CheckpointTracker


class Analyzer:
    """Makes one file's snapshots. `quick_snapshot` may run while another thread analyses."""

    def __init__(
        self, engine: Engine, use_recorded: bool = True, assumes_fixes: bool = False
    ) -> None:
        """Without `use_recorded`, inference ignores `_output_shapes`.

        With `assumes_fixes`, a fault that has a safe fix does not hide the faults after it.
        """
        self._engine = engine
        self._inference = Inference(engine, use_recorded, assumes_fixes)
        self._inference_of_load = Inference(engine, use_recorded)
        self._inference_of_batch = Inference(engine, use_recorded=False)
        self._inference_of_stated = Inference(engine, use_recorded=False)
        self._checkpoints = CheckpointTracker(engine)
        self._latest: Snapshot | None = None
        self._opencv_files: list[BinaryFile] | None = None
        self._folder_files = WatchedFiles()

    def quick_snapshot(self, model: Model, settings: Settings) -> Snapshot:
        """Return a snapshot without shapes, from what is cached. Never waits for the worker."""
        latest = self._latest
        model, found = recognize(model, earlier=latest.recognition if latest else Recognition())
        if not model.graphs:
            return Snapshot(model, settings, recognition=found)
        if latest is not None and latest.settings == settings and latest.ops is not None:
            return replace(latest, model=model, facts={}, arguments={}, is_complete=False)
        is_plain = settings.target is None and not settings.op_libraries
        return Snapshot(model, settings, cached_ops() if is_plain else None)

    def analyze(self, model: Model, settings: Settings, with_checkpoints: bool = True) -> Snapshot:
        """Load ops and checkpoints, then infer shapes. Blocks on the worker.

        What cannot be done is named in the snapshot's `problems`.
        """
        model, found = recognize(model, settings.proto_paths)
        snapshot = Snapshot(model, settings, is_complete=True, recognition=found)
        self._opencv_files = None
        self._folder_files = _watched_folder_files(model)
        if model.graphs:
            try:
                if is_for_opencv(model, settings.target):
                    self._opencv_files = files = binaries_beside(model.path)
                    snapshot = replace(snapshot, opencv_weights=find_weights(model, files))
                installed = installed_ops(self._engine)
                runtime, ops = runtime_for(
                    model, settings.target, settings.op_libraries, self._engine
                )
                snapshot = replace(snapshot, ops=ops, runtime=runtime)
                if with_checkpoints:
                    checkpoints = self._checkpoints.update(model, settings.checkpoints)
                    snapshot = replace(snapshot, checkpoints=checkpoints)
                snapshot = self._inference.infer(snapshot, installed)
                snapshot = self._as_loaded_and_served(snapshot, installed)
            except TflspError as error:
                snapshot = replace(snapshot, problems=(*snapshot.problems, str(error)))
        else:
            self._checkpoints = CheckpointTracker(self._engine)
        self._latest = snapshot
        return snapshot

    def _as_loaded_and_served(self, snapshot: Snapshot, installed: Ops) -> Snapshot:
        """Add the shape faults of a SavedModel that import does not meet."""
        return replace(
            snapshot,
            refused_by_load=refused_by_load(snapshot, self._inference_of_load, installed),
            refused_batches=refused_batches(snapshot, self._inference_of_batch, installed),
            refused_signatures=refused_signatures(snapshot, self._inference_of_stated, installed),
        )

    def is_outdated(self) -> bool:
        """Return whether a file changed that the analysis or a config's rules have read."""
        latest, files = self._latest, self._opencv_files
        if latest and latest.recognition.is_outdated:
            return True
        if latest and files is not None and files != binaries_beside(latest.model.path):
            return True
        return self._folder_files.have_changed() or self._checkpoints.is_outdated()

    def close(self) -> None:
        self._inference.close()
        self._inference_of_load.close()
        self._inference_of_batch.close()
        self._inference_of_stated.close()


def _watched_folder_files(model: Model) -> WatchedFiles:
    """Watch the files in a SavedModel's folder that the checks read, except the checkpoint."""
    files = WatchedFiles()
    if (folder := folder_of(model)) is not None:
        names = (asset.filename for graph in model.graphs for asset in meta_graph_of(graph).assets)
        assets = [folder.asset(name) for name in names if not lies_outside_assets(name)]
        for path in (*assets, folder.path / DEBUG_INFO_FILE, folder.path / WARMUP_FILE):
            files.watch(path)
    return files


def analyze(
    model: Model,
    settings: Settings | None = None,
    engine: Engine | None = None,
    use_recorded: bool = True,
    with_checkpoints: bool = True,
) -> Snapshot:
    """Return the complete snapshot of a model that will not be edited."""
    analyzer = Analyzer(engine or shared_engine(), use_recorded)
    try:
        return analyzer.analyze(model, settings or Settings(), with_checkpoints)
    finally:
        analyzer.close()
