"""What every edit goes through first: it guards protected operators, and takes the baseline."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

import td

from . import snapshots
from .cooking import cook
from .faults import Fault, dependents, faults_around, faults_of, notices_of, shader_references
from .fields import describe
from .nodes import OFF_LIMITS, Refusal, consumers, is_under, tree
from .recorder import Recorder, Watched


@dataclass
class Baseline:
    node: td.OP
    faults: set[str]
    notices: list[str]
    # False for one that is watched only because a script might change it.
    cooks: bool
    tolerant: bool = False


def is_protected(path: str, patterns: list[str]) -> bool:
    """A pattern covers what is inside its matches too. One without a leading slash matches at any depth."""
    anchored = [(pattern if pattern.startswith("/") else f"*/{pattern}").rstrip("/") for pattern in patterns]
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*") for pattern in anchored)


class Editor:
    def __init__(self, protect: list[str]) -> None:
        self.protect = protect
        self.whole = Recorder()
        self.call = Recorder()
        self.allows_errors = False
        # Set once something has run whose effects no inverse takes back.
        self.irreversible = False
        self.remarks: list[str] = []
        self._baselines: dict[int, Baseline] = {}

    def begin_call(self, allows_errors: bool) -> None:
        self.call = Recorder()
        self.allows_errors = allows_errors
        shader_references.cache_clear()

    def guard(self, path: str) -> None:
        if path == "/" or any(is_under(path, top) for top in OFF_LIMITS):
            raise Refusal(f"{path} belongs to TouchDesigner or to Belay's bridge, and can't be changed.")
        if is_protected(path, self.protect):
            raise Refusal(f"{path} is protected, and this would change it. Leave it as it is.")

    def touch(self, *nodes: td.OP) -> None:
        """Call it before changing these."""
        for node in nodes:
            self.guard(node.path)
        for node in nodes:
            self._watch(node, is_new=False)

    def adopt(self, *nodes: td.OP, owns_faults: bool = False) -> None:
        """Call it with what was just made. A copy inherits its faults, so they aren't new unless `owns_faults`."""
        shader_references.cache_clear()
        for node in nodes:
            if owns_faults:
                self._baselines[node.id] = Baseline(node, set(), [], cooks=True)
                self.whole.watched[node.id] = Watched(node, None, [])
            self._watch(node, is_new=True)

    def watch_for_script(self, nodes: list[td.OP], are_new: bool) -> None:
        for node in nodes:
            if node.id not in self.whole.watched:
                faults = [] if are_new else list(faults_of(node))
                self.whole.watched[node.id] = Watched(node, None if are_new else describe(node), faults, scripted=True)
                notices = [] if are_new else notices_of(node)
                self._baselines.setdefault(node.id, Baseline(node, set(faults), notices, cooks=are_new))

    def remove(self, node: td.OP) -> None:
        """Deletes an operator and those docked to it."""
        tops = [node, *node.docked]
        self.touch(*(each for top in tops for each in [*tree(top), *consumers(top)]))
        for top in tops:
            snapshot = snapshots.take(top)
            if snapshot is None:
                raise Refusal(f"{top.path} is over {snapshots.MAX_BYTES >> 20} MB, too large to bring back.")
            self.whole.watched[top.id].snapshot = self.call.watched[top.id].snapshot = snapshot
        for top in tops:
            if top.valid:
                top.destroy()

    def cook(self) -> list[td.OP]:
        """Returns the operators that were not safe to cook."""
        return cook(*(each.node for each in self._baselines.values() if each.cooks and each.node.valid))

    def check(self) -> tuple[list[Fault], list[str]]:
        """The new faults that no call allowed, and all else that is newly wrong."""
        shaders = [node for node in self.cook() if node.OPType.startswith("glsl")]
        damage: list[Fault] = []
        notices = [f"{node.path}: not compiled yet, as cooking it would start a device." for node in shaders]
        for baseline in [each for each in self._baselines.values() if each.node.valid]:
            node = baseline.node
            new = [fault for kind, fault in faults_of(node).items() if kind not in baseline.faults]
            if baseline.tolerant:
                notices += [f"{node.path}: {fault['message']} (allowed for now)" for fault in new]
            else:
                damage += new
            if not new:
                notices += [f"{node.path}: {text}" for text in notices_of(node) if text not in baseline.notices]
        return damage, notices

    def _watch(self, node: td.OP, is_new: bool) -> None:
        if node.id in self.call.watched:
            return
        for each in [node, *dependents(node)]:
            if each.id not in self._baselines:
                cook(each)
                notices = [] if is_new else notices_of(each)
                self._baselines[each.id] = Baseline(each, set(faults_of(each)), notices, cooks=True)
            self._baselines[each.id].cooks = True
            self._baselines[each.id].tolerant |= self.allows_errors
        before = None if is_new else describe(node)
        self.call.watched[node.id] = Watched(node, before, [])
        if node.id not in self.whole.watched:
            self.whole.watched[node.id] = Watched(node, before, list(faults_around(node)))
