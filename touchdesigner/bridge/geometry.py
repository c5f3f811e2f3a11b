"""The points, primitives and attributes of a POP or a SOP. The two families name everything differently."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import td

from .cooking import readable
from .faults import notices_of
from .nodes import Refusal, find
from .pars import plain


def geometry_data(path: str, attributes: list[str] | None = None, offset: int = 0, limit: int = 8) -> dict[str, Any]:
    node = find(path)
    if node.family not in ("POP", "SOP"):
        raise Refusal(f"{path} is a {node.OPType}, and this needs a POP or a SOP.")
    geometry, is_pop = readable(node), node.family == "POP"
    if is_pop:
        points, primitives = geometry.numPoints(), geometry.numPrims()
        known, of_primitives = sizes(geometry.pointAttributes), sizes(geometry.primAttributes)
    else:
        points, primitives = geometry.numPoints, geometry.numPrims
        known, of_primitives = {"P": 3} | sizes(geometry.pointAttribs), sizes(geometry.primAttribs)
    if unknown := [name for name in attributes or [] if name not in known]:
        raise Refusal(f"{path} has no point attribute {unknown[0]}. It has: {', '.join(known) or 'none'}.")

    def values(name: str) -> list[Any]:
        count = min(limit, points - offset)
        if count <= 0:
            return []
        if is_pop:
            return [_numbers(value) for value in geometry.points(name, startIndex=offset, count=count)]
        return [_numbers(getattr(geometry.points[index], name)) for index in range(offset, offset + count)]

    problems = notices_of(node)
    if points and not primitives:
        problems.append("It has points but no primitives, so a render draws nothing. Give it point primitives.")
    bounds = geometry.computeBounds() if points and "P" in known else None
    return {
        "points": points,
        "primitives": primitives,
        "point_attributes": known,
        "primitive_attributes": of_primitives,
        "bounds": None if bounds is None else {"min": _numbers(bounds.min), "max": _numbers(bounds.max)},
        "values": {name: values(name) for name in attributes or known.keys() & {"P"}},
        "problems": problems,
    }


def sizes(attributes: Iterable[td.Attribute]) -> dict[str, int]:
    """The number of components of each attribute."""
    return {attribute.name: attribute.size for attribute in attributes}


def _numbers(value: Any) -> Any:
    """Vectors come as tuples, positions or attribute data, which can all be indexed."""
    if isinstance(value, float):
        return plain(round(value, 5))
    return value if isinstance(value, int | str) else [_numbers(item) for item in value]
