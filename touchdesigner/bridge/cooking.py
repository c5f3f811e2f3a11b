"""Cooking operators without side effects.

An operator that nothing displays never cooks, and so shows no errors: the bridge has to force it. But cooking a device,
network or recorder operator opens it or makes it send, and a cook also pulls everything upstream.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import td

from .nodes import children, sources
from .pars import live_value, named_by

SENDERS = re.compile(
    r"(?!layout)\w+out|abletonlink|artnet|audioplay|engine|etherdream|heliosdac|laserdevice|mqttclient|pangolin|record"
    r"|serial|socketio|tcpip|web|webclient|webrender|webrtc|webserver|websocket|window|openvr|oculusrift"
)
RECEIVERS = re.compile(
    r"(audiodevice|audiostream|directx|dmx|freed|midi|natnet|ndi|optitrack|osc|pipe|renderstream|sharedmem|st2110|stype"
    r"|sync|syphonspout|touch|tuio|udp|udt|videodevice|videostream)in(map)?"
    r"|(kinect|leap|oak|orbbec|ouster|realsense|zed)\w*"
    r"|audiondi|blacktrax|freed|hokuyo|midievent|mosys|ncam|ndi|posistagenet|screengrab|sick|st2110device|stype"
)


def is_sender(node: td.OP) -> bool:
    return SENDERS.fullmatch(_kind(node)) is not None


def is_device(node: td.OP) -> bool:
    return is_sender(node) or RECEIVERS.fullmatch(_kind(node)) is not None


def cook(*nodes: td.OP) -> list[td.OP]:
    """Force-cooks those that are safe to cook, and returns the others. A failure shows in the operator's errors."""
    feeders = _memoized(_feeders)
    skipped = []
    for node in nodes:
        if is_device(node) or any(_has_side_effect(each) for each in _upstream(node, feeders)):
            skipped.append(node)
        else:
            with suppress(Exception):
                node.cook(force=True)
    return skipped


def would_send(node: td.OP) -> bool:
    """Whether displaying the operator, or reading its data, could cook an output."""
    return any(is_sender(each) for each in _upstream(node, _feeders))


def readable(node: td.OP) -> td.OP:
    """The operator to read data from. Reading cooks, so an output, and what it feeds, is read as it last cooked."""
    if would_send(node):
        return td.passive(node)
    cook(node)
    return node


def safe_value(par: td.Par) -> Any:
    """A parameter's value for a read. Evaluating an expression cooks the operators that it names."""
    named = named_by(par) if par.mode.name == "EXPRESSION" else []
    if any(_has_side_effect(each) for node in named for each in _upstream(node, _feeders)):
        return "(not evaluated, as that would cook a device)"
    return live_value(par)


def is_stalled_recorder(node: td.OP) -> bool:
    """A Movie File Out that nothing pulls writes no file, and reports no error."""
    if node.OPType != "moviefileoutTOP" or node.viewer or node.outputConnectors[0].connections:
        return False
    return bool(node.par.record.eval())


def _kind(node: td.OP) -> str:
    return node.OPType.removesuffix(node.family)


def _has_side_effect(node: td.OP) -> bool:
    """An input device that has cooked before is open already, so pulling it changes nothing."""
    return is_sender(node) or (is_device(node) and node.totalCooks == 0)


def _upstream(start: td.OP, feeders: Callable[[td.OP], list[td.OP]]) -> Iterator[td.OP]:
    """The operator itself, and all that cooking it can pull."""
    seen, pending = {start.id}, [start]
    while pending:
        node = pending.pop()
        yield node
        for feeder in feeders(node):
            if feeder.id not in seen:
                seen.add(feeder.id)
                pending.append(feeder)


def _feeders(node: td.OP) -> list[td.OP]:
    found = sources(node) + [other for par in node.pars() if not par.isDefault for other in named_by(par)]
    if node.family == "COMP":
        return found + [child for child in children(node) if _kind(child) == "out" or child.render]
    return found + (sources(node.parent()) if _kind(node) == "in" else [])


def _memoized(feeders: Callable[[td.OP], list[td.OP]]) -> Callable[[td.OP], list[td.OP]]:
    known: dict[int, list[td.OP]] = {}
    return lambda node: known[node.id] if node.id in known else known.setdefault(node.id, feeders(node))
