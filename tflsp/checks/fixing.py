"""Fixing all that can be fixed without changing what the graph computes."""

from bisect import bisect_left, insort
from collections.abc import Iterable

from tflsp.analysis.snapshot import Snapshot
from tflsp.checks.catalog import may_have_safe_fix
from tflsp.checks.diagnostic import Diagnostic
from tflsp.text.edits import TextEdit


def safe_edits(snapshot: Snapshot, diagnostics: Iterable[Diagnostic]) -> list[TextEdit]:
    """Return the edits of each diagnostic's first safe fix, except fixes that overlap another."""
    # In damaged text, a node that seems to be missing may only be unreadable.
    if snapshot.model.document is None or snapshot.model.document.faults:
        return []
    taken: list[TextEdit] = []
    for diagnostic in diagnostics:
        # Working out a fix can be slow, as for the near names of 20,000 dangling inputs.
        if not may_have_safe_fix(diagnostic.code):
            continue
        fix = next((fix for fix in diagnostic.fixes(snapshot) if fix.is_safe), None)
        if fix is not None and not any(_collides(edit, taken) for edit in fix.edits):
            for edit in fix.edits:
                insort(taken, edit, key=lambda edit: (edit.start, edit.end))
    return taken


def _collides(edit: TextEdit, taken: list[TextEdit]) -> bool:
    after = bisect_left(taken, edit)
    return any(
        other == edit or (other.start < edit.end and edit.start < other.end)
        for other in taken[max(after - 1, 0) : after + 1]
    )
