"""Which batches this TouchDesigner process has seen, so that none runs twice."""

import sys
import uuid
from collections.abc import Callable
from types import ModuleType
from typing import Any

import td

ANSWERS_KEPT = 32

# Kept outside the package, to outlive an upgrade of the bridge, and outside the project, to end with the process.
_memory = vars(sys.modules.setdefault("belay_ledger", ModuleType("belay_ledger")))
_instance: str = _memory.setdefault("instance", uuid.uuid4().hex)
_seen: set[str] = _memory.setdefault("seen", set())
_answers: dict[str, dict[str, Any]] = _memory.setdefault("answers", {})


def hello() -> dict[str, Any]:
    return {"instance": _instance, "playing": bool(td.root.time.play)}


def once(batch_id: str, instance: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`instance` is the process that the batch was first meant for. Another can't know whether it ran there."""
    if instance != _instance:
        return {"lost": "TouchDesigner was restarted"}
    if batch_id in _seen:
        return _answers.get(batch_id, {"lost": "the bridge no longer has its result"})
    _seen.add(batch_id)
    try:
        return remembered(batch_id, work)
    except Exception as error:
        lost = {"lost": f"the bridge failed with {type(error).__name__}: {error}"}
        return remembered(batch_id, lambda: lost)


def remembered(request_id: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Does the work, unless its answer is still known."""
    if request_id not in _answers:
        _answers[request_id] = work()
    for old in list(_answers)[:-ANSWERS_KEPT]:
        del _answers[old]
    return _answers[request_id]
