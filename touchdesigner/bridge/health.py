"""What is broken, slow or left over in a network."""

from __future__ import annotations

from collections import Counter
from typing import Any

import td

from . import pars
from .cooking import cook, is_stalled_recorder
from .faults import faults_of, notices_of
from .nodes import consumers, find, sources, tree
from .reads import limited

MAX_COOKED = 200
MAX_CHECKED = 5000
MAX_LISTED = 50
COSTS = {"cpu_time": "cpuCookTime", "gpu_time": "gpuCookTime", "gpu_memory": "gpuMemory"}


def get_errors(path: str = "/") -> dict[str, Any]:
    nodes = tree(find(path))
    checked = nodes[:MAX_CHECKED]
    # Cooking a whole show at once would drop frames.
    cooks = len(nodes) <= MAX_COOKED
    skipped = cook(*nodes) if cooks else []
    faults = {node.path: list(faults_of(node).values()) for node in checked}
    others = [f"{node.path}: {text}" for node in checked if not faults[node.path] for text in notices_of(node)]
    stalled = "it is set to record, but writes nothing, as no viewer or operator pulls it"
    others += [f"{node.path}: {stalled}" for node in checked if is_stalled_recorder(node)]
    how = "each after a forced cook" if cooks else "as last cooked: ask for a smaller COMP to have them cooked"
    return {
        "critical": limited([fault for found in faults.values() for fault in found], MAX_LISTED),
        "other": limited(others, MAX_LISTED),
        "covered": f"{len(checked)} of {len(nodes)} operators, {how}",
        **({"not_cooked_to_spare_devices": limited([node.path for node in skipped], MAX_LISTED)} if skipped else {}),
    }


def cooking_info(path: str = "/", sort_by: str = "cpu_time", limit: int = 20) -> list[Any]:
    nodes = sorted(tree(find(path, "COMP"))[1:], key=lambda node: -getattr(node, COSTS[sort_by]))
    return [
        {
            "path": node.path,
            "cpu_ms": round(node.cpuCookTime, 3),
            "gpu_ms": round(node.gpuCookTime, 3),
            "gpu_mb": round(node.gpuMemory / 2**20, 1),
            "cooks": node.totalCooks,
        }
        for node in nodes[:limit]
    ]


def audit_project(path: str = "/") -> dict[str, Any]:
    nodes = tree(find(path, "COMP"))[1:]
    # Before the check for errors, whose forced cooks would count as the last ones.
    slowest, largest = cooking_info(path, "cpu_time", 5), cooking_info(path, "gpu_memory", 5)
    loose = [node for node in nodes[:MAX_CHECKED] if _is_unwired(node)]
    mentions = " ".join(_references(node) for node in nodes[:MAX_CHECKED])
    return {
        "operators": Counter(node.family for node in nodes),
        "errors": get_errors(path),
        "frame_budget_ms": round(1000 / td.root.time.rate, 1),
        "slowest": slowest,
        "largest": largest,
        "bypassed": limited([node.path for node in nodes if node.bypass], MAX_LISTED),
        "perhaps_unused": limited([node.path for node in loose if node.name not in mentions], MAX_LISTED),
    }


def _is_unwired(node: td.OP) -> bool:
    return node.family in ("TOP", "CHOP", "SOP", "POP") and not (sources(node) or consumers(node) or node.display)


def _references(node: td.OP) -> str:
    return " ".join(f"{par.expr} {par.val}" for par in node.pars() if pars.state_of(par))
