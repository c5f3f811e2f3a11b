"""Pixel statistics of a TOP, which tell a black or frozen picture to a model that can't see."""

from __future__ import annotations

import math
import zlib
from itertools import pairwise
from typing import Any, NamedTuple

import td

from .cooking import readable
from .nodes import Refusal, find, sources
from .pars import plain

# Half a step of an 8-bit channel.
VISIBLE = 0.5 / 255
GRID = 4
MAX_REMEMBERED = 100


class Sample(NamedTuple):
    frame: int
    cooks: int
    checksum: int


# A request can't wait for the next frame, so motion is judged against the previous call for the same operator.
_previous: dict[int, Sample] = {}


def analyze_frame(path: str) -> dict[str, Any]:
    top = find(path, "TOP")
    cooks_before = _cooks(top)
    pixels = readable(top).numpyArray()
    if pixels is None:
        raise Refusal(f"TouchDesigner gave no image of {path}. Check it with td_get_errors.")
    height, width, depth = pixels.shape
    channels = {name: _statistics(pixels[:, :, index]) for index, name in enumerate("rgba"[:depth])}

    sample = Sample(int(td.absTime.frame), _cooks(top), zlib.crc32(pixels.tobytes()))
    previous = _previous.pop(top.id, None)
    _previous[top.id] = sample
    for old in list(_previous)[:-MAX_REMEMBERED]:
        del _previous[old]
    return {
        "size": [width, height],
        "picture": _verdict(channels),
        "motion": _motion(previous, sample, cooks_before),
        "channels": plain({name: {key: round(n, 4) for key, n in each.items()} for name, each in channels.items()}),
        "brightness_from_top_left": plain(_grid(pixels)),
    }


def _cooks(top: td.OP) -> int:
    """A Null or an Out only passes a picture on, so what counts is whether its input cooks."""
    inputs = sources(top) if top.OPType in ("nullTOP", "outTOP") else []
    return int((inputs or [top])[0].totalCooks)


def _statistics(channel: Any) -> dict[str, float]:
    return {"min": float(channel.min()), "mean": float(channel.mean()), "max": float(channel.max())}


def _verdict(channels: dict[str, dict[str, float]]) -> str:
    if not all(math.isfinite(each["mean"]) for each in channels.values()):
        return "has NaN or infinite pixels"
    if all(each["max"] < VISIBLE for name, each in channels.items() if name != "a"):
        return "black"
    if "a" in channels and channels["a"]["max"] < VISIBLE:
        return "transparent"
    return "one flat colour" if all(each["max"] - each["min"] < VISIBLE for each in channels.values()) else "has detail"


def _motion(previous: Sample | None, now: Sample, cooks_before: int) -> str:
    if previous is None or previous.frame == now.frame:
        return "unknown: wait a second, and call again to compare"
    span = f"the {now.frame - previous.frame} frames since the last call"
    if not td.root.time.play:
        note = " The timeline is paused."
    else:
        note = " Nothing cooked it in between: no viewer or output pulls it." if cooks_before == previous.cooks else ""
    return (f"frozen: the same after {span}." if previous.checksum == now.checksum else f"changed in {span}.") + note


def _grid(pixels: Any) -> list[list[float]]:
    rows, columns = (list(pairwise(sorted({size * n // GRID for n in range(GRID + 1)}))) for size in pixels.shape[:2])
    # TouchDesigner's first row is the bottom one.
    return [[round(float(pixels[y0:y1, x0:x1, :3].mean()), 3) for x0, x1 in columns] for y0, y1 in reversed(rows)]
