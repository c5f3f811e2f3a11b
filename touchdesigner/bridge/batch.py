"""One request is one transaction: the baseline, the edits, a forced cook, the check, the revert and its read-back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypedDict

from . import control, edits, frames, geometry, hardware, health, layout, ledger, reads, recipes
from .editor import Editor, is_protected
from .faults import Fault
from .nodes import Refusal
from .recorder import Change, path_of
from .revert import revert
from .undo_block import UndoBlock


class Step(TypedDict):
    action: str
    args: dict[str, Any]


class Call(TypedDict):
    """One tool call. Either all of its steps take effect or none does."""

    id: str
    steps: list[Step]
    allowErrors: bool


def _named(*actions: Callable[..., object]) -> dict[str, Callable[..., object]]:
    return {action.__name__: action for action in actions}


READS = _named(
    *(reads.get_info, reads.timeline, reads.list_families, reads.get_nodes, reads.get_node_detail, reads.get_params),
    *(reads.get_connections, reads.get_content, reads.chop_data, reads.search_nodes, reads.screenshot),
    *(reads.get_selection, reads.operator_help, frames.analyze_frame, geometry.geometry_data, recipes.save_recipe),
    *(health.get_errors, health.cooking_info, health.audit_project),
    *(hardware.dmx_status, hardware.dmx_inspect, hardware.midi_devices),
)
CHANGES = _named(
    *(edits.create_node, edits.copy_node, edits.delete_node, edits.rename_node, edits.connect_nodes, edits.disconnect),
    *(edits.set_params, edits.set_content, edits.custom_parameters, layout.layout, recipes.build_recipe),
    *(control.pulse_param, control.exec_python, control.project_lifecycle, control.timeline_set),
)


def read(calls: list[Call]) -> dict[str, Any]:
    return {"results": {call["id"]: _run_read(call) for call in calls}}


def transact_once(id: str, instance: str, calls: list[Call], protect: list[str], rollback: bool) -> dict[str, Any]:
    """Asked with no calls, it gives the stored answer, or else makes sure that the batch will never run."""
    return ledger.once(id, instance, lambda: _transact(calls, Editor(protect), rollback))


def _transact(calls: list[Call], editor: Editor, rollback: bool) -> dict[str, Any]:
    with UndoBlock(f"{len(calls)} {'call' if len(calls) == 1 else 'calls'}") as block:
        results = run_calls(editor, calls)
        damage, notices = editor.check()
        changes = editor.whole.changes()
        if not rollback:
            damage, notices = [], [f"{fault['path']}: {fault['message']}" for fault in damage] + notices
        damage += [tampering(change) for change in changes if is_protected(path_of(change), editor.protect)]
        if not damage or editor.irreversible:
            block.complete(changes)
    answer = {"results": results, "damage": damage, "notices": notices + editor.remarks, "changes": changes}
    if not damage:
        return answer
    if editor.irreversible:
        return {**answer, "rollback": "impossible"}
    conflicts = _roll_back(editor, block)
    left = editor.whole.changes()
    return {**answer, "changes": left, "notices": conflicts, "rollback": "failed" if left else "reverted"}


def tampering(change: Change) -> Fault:
    return {"path": path_of(change), "message": "it is protected, and was changed"}


def _roll_back(editor: Editor, block: UndoBlock) -> list[str]:
    block.undo_if_ours()
    conflicts: list[dict[str, str]] = []
    # The inverses do what the undo didn't. A COMP that comes back can bring along what a second round removes.
    for _ in range(2):
        if left := editor.whole.changes():
            editor.begin_call(allows_errors=False)
            conflicts = revert(editor, left)
    editor.cook()
    return [f"{each['path']}: {each['reason']}" for each in conflicts]


def run_calls(editor: Editor, calls: list[Call]) -> dict[str, Any]:
    """After a change has failed, later changes are skipped, and later reads still run."""
    results: dict[str, Any] = {}
    halted = False
    for call in calls:
        if all(step["action"] in READS for step in call["steps"]):
            editor.cook()
            results[call["id"]] = _run_read(call)
        elif halted:
            results[call["id"]] = {"skipped": True}
        else:
            results[call["id"]] = _run_change(editor, call)
            halted = "error" in results[call["id"]]
    return results


def _run_read(call: Call) -> dict[str, Any]:
    try:
        return {"values": [READS[step["action"]](**step["args"]) for step in call["steps"]]}
    except Exception as error:
        return {"error": _explain(error)}


def _run_change(editor: Editor, call: Call) -> dict[str, Any]:
    editor.begin_call(call["allowErrors"])
    try:
        return {"values": [CHANGES[step["action"]](editor, **step["args"]) for step in call["steps"]]}
    except Exception as error:
        recorder = editor.call
        revert(editor, recorder.changes())
        left = ", ".join(path_of(change) for change in recorder.changes())
        return {"error": _explain(error) + (f" Part of this call could not be taken back: {left}." if left else "")}


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
