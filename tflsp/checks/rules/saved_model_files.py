"""The files that loading a SavedModel reads."""

import os
from collections.abc import Iterator

from tflsp.analysis.snapshot import Snapshot
from tflsp.checkpoint import finding
from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.rule import Example, GraphCheck, ModelCheck, Rule
from tflsp.checks.scope import Scope
from tflsp.graph.model import Graph
from tflsp.graph.op_kinds import TEXT_INITIALIZER_OPS
from tflsp.graph.places import Place
from tflsp.graph.reading import SAVED_MODEL_NAMES
from tflsp.saved_model.folder import folder_of
from tflsp.saved_model.meta_graph import meta_graph_of
from tflsp.saved_model.places import place_in
from tflsp.support.names import quoted
from tflsp.syntax.kind import Kind

_FILE_READING_OPS = TEXT_INITIALIZER_OPS | {"ReadFile"}


def _check_kind(snapshot: Snapshot) -> Iterator[Diagnostic]:
    model = snapshot.model
    if model.path is None or model.path.name not in SAVED_MODEL_NAMES:
        return
    if not model.graphs:
        message = "it holds no meta graph, so no loader reads it; copy or export the model again"
    elif model.kind is not Kind.SAVED_MODEL:
        message = (
            f"it holds a {model.kind.value}, but the loaders expect a SavedModel under this name;"
            " rename the file, or export the graph as a SavedModel"
        )
    else:
        return
    yield Diagnostic("not-a-saved-model", "error", message, Place(None))


def _check_variables(snapshot: Snapshot) -> Iterator[Diagnostic]:
    if folder_of(snapshot.model) is None or not snapshot.is_complete or snapshot.problems:
        return
    rules = [checkpoint.rule for checkpoint in snapshot.checkpoints.found]
    if any(rule is finding.Rule.SAVED_MODEL or rule.is_users_choice for rule in rules):
        return
    for graph, restores in zip(snapshot.model.graphs, snapshot.checkpoints.restores, strict=False):
        if restores.variables and meta_graph_of(graph).saver is not None:
            message = (
                "variables/variables.index is absent, so the variables cannot be restored;"
                " copy the model's whole folder"
            )
            yield Diagnostic(
                "checkpoint-unreadable", "error", message, place_in(graph, "saver_def")
            )
            return


def _check_assets(scope: Scope) -> Iterator[Diagnostic]:
    folder, meta = folder_of(scope.snapshot.model), meta_graph_of(scope.graph)
    if folder is None:
        return
    for asset in meta.assets:
        file = folder.asset(asset.filename)
        severity: Severity = "warning"
        if os.path.isabs(asset.filename) or ".." in file.relative_to(folder.assets).parts:
            problem = "lies outside assets/, so other machines may lack it; move it there"
        elif not os.path.exists(file):
            problem = "is not in assets/; copy the model's whole folder"
            severity = "error" if _reads_files(scope.graph) else "warning"
        else:
            continue
        message = f"the asset {quoted(asset.filename)} {problem}"
        place = place_in(scope.graph, "asset_file_def", asset.filename)
        yield Diagnostic("missing-asset", severity, message, place)


def _reads_files(graph: Graph) -> bool:
    return any(not body.op_names.isdisjoint(_FILE_READING_OPS) for body in graph.bodies)


VARIABLES_CHECK = ModelCheck(_check_variables)


NOT_A_SAVED_MODEL = Rule(
    code="not-a-saved-model",
    severity="error",
    meaning="A `saved_model.pb` or `saved_model.pbtxt` is empty, or holds something else.",
    way_out="Copy or export the model again. Give a plain graph another name.",
    example=Example('node { name: "init" op: "NoOp" }\n', name="saved_model.pbtxt"),
    checks=(ModelCheck(_check_kind),),
)


MISSING_ASSET = Rule(
    code="missing-asset",
    severity="error; warning for a path outside the folder, or if no op reads a file",
    meaning="A SavedModel names a file that is not in its `assets` folder.",
    way_out="Copy the model's whole folder.",
    example=Example(
        'meta_graphs { graph_def { node { name: "init" op: "NoOp" } }\n'
        '  asset_file_def { filename: "vocabulary.txt" } }\n',
        name="saved_model.pbtxt",
    ),
    checks=(GraphCheck(_check_assets),),
)
