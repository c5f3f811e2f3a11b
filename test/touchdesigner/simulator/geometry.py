"""The geometry of a POP, which has methods, and of a SOP, which has members."""

from types import SimpleNamespace

BOX = [(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)]


def members(node):
    if node.OPType == "pointgeneratorPOP":
        points = [(float(n), 0.0, 0.0) for n in range(node.par.numpoints.eval())]
        primitives = vertices = len(points) if node.par.createpointprim.eval() else 0
    else:
        points, primitives, vertices = BOX, 6, 24
    axes = list(zip(*points, strict=True))
    bounds = SimpleNamespace(min=tuple(map(min, axes)), max=tuple(map(max, axes)))
    if node.family == "SOP":
        return {
            "numPoints": len(points),
            "numPrims": primitives,
            "points": [SimpleNamespace(P=point) for point in points],
            "pointAttribs": [],
            "primAttribs": [],
            "computeBounds": lambda: bounds,
        }
    return {
        "numPoints": lambda: len(points),
        "numPrims": lambda: primitives,
        "numVerts": lambda: vertices,
        "points": lambda name, startIndex=0, count=-1: points[startIndex:][:count],
        "prims": lambda name, count=-1: node.primitive_values[name][:count],
        "pointAttributes": [SimpleNamespace(name="P", size=3)],
        "primAttributes": [SimpleNamespace(name=name, size=1) for name in node.primitive_values],
        "computeBounds": lambda: bounds,
    }
