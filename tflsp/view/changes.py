"""Marks a diff on the view model of the new graph."""

from collections.abc import Mapping, Sequence

from tflsp.compare.changes import Change
from tflsp.view.model import Entry, ViewModel


def mark_changes(
    new: ViewModel, old: ViewModel, changes: Sequence[Change], functions: Mapping[str, str]
) -> list[str]:
    """Mark the changes on `new`, adding what was removed. Return the messages without a node.

    `functions` gives the new name of each old function that has one.
    """
    renames = {(c.function, before): after for c in changes for before, after in c.renames}
    removed = {(change.function, change.node) for change in changes if change.kind == "removed"}
    # Where each of the old entries is in the new view.
    counterparts: list[int] = []
    by_old_name = {}
    for entry in old.entries:
        function = functions.get(entry.get("function", ""), entry.get("function"))
        key = function, entry["name"]
        name = str(renames.get(key, entry["name"]))
        index = None if key in removed else new.index.get((function, name))
        if index is None:
            index = len(new.entries)
            new.entries.append(_removed_entry(entry, function))
            by_old_name[key] = new.entries[index]
        counterparts.append(index)

    earlier = dict(zip(counterparts, old.entries, strict=True))
    for index, entry in enumerate(new.entries):
        if index not in earlier:
            if new.index[entry.get("function"), entry["name"]] != index:
                continue  # A duplicate's changes are marked on the first node of its name.
            entry["change"] = "added"
        old_inputs = earlier[index]["inputs"] if index in earlier else ()
        _mark_edges(entry, [(counterparts[producer], port) for producer, port in old_inputs])

    unplaced = []
    for change in changes:
        if change.kind == "removed":
            marked = [by_old_name[change.function, change.node]]
        else:
            own = [] if change.node is None else [change.node]
            names = [after for _, after in change.renames] or own
            keys = ((change.function, name) for name in names)
            marked = [new.entries[new.index[key]] for key in keys if key in new.index]
        for entry in marked:
            entry.setdefault("change", "changed")
            entry.setdefault("changes", []).append(change.message)
        if not marked:
            unplaced.append(change.message)
    return unplaced


def _removed_entry(entry: Entry, function: str | None) -> Entry:
    kept: Entry = {key: entry[key] for key in ("name", "op", "outputs", "support") if key in entry}
    owner = {} if function is None else {"function": function}
    return {**kept, **owner, "inputs": [], "change": "removed"}


def _mark_edges(entry: Entry, before: list[tuple[int, int]]) -> None:
    after = [tuple(edge) for edge in entry["inputs"]]
    if before == after:
        return
    had, has = set(before), set(after)
    entry["inputs"] = [
        *([*edge] if edge in had else [*edge, "added"] for edge in after),
        *([*edge, "removed"] for edge in before if edge not in has),
    ]
