"""What a TOP shows: a grey value for each of a few columns, which is enough to tell trails from a blank tile."""

from statistics import fmean

COLUMNS, ROWS = 16, 4
BLACK = [0.0] * COLUMNS


def picture(top):
    inputs = [picture(wire) for wire in top.wires if wire] or [BLACK]
    if top.OPType == "circleTOP":
        return [float(x == int((top.par.centerx.eval() + 0.5) * COLUMNS)) for x in range(COLUMNS)]
    if top.OPType == "noiseTOP":
        return [top.par.amp.eval() * (x * 7 % COLUMNS) / COLUMNS for x in range(COLUMNS)]
    if top.OPType == "feedbackTOP":
        return top.last_frame or inputs[0]
    if top.OPType == "levelTOP":
        return [value * top.par.opacity.eval() for value in inputs[0]]
    return [max(values) for values in zip(*inputs, strict=True)]


class Array:
    """As much of a NumPy array as the bridge uses, so that the tests need no package."""

    def __init__(self, rows):
        self.rows = rows
        self.shape = (len(rows), len(rows[0]), len(rows[0][0]))
        self.values = [value for row in rows for pixel in row for value in pixel]

    def __getitem__(self, key):
        ys, xs, channels = (each if isinstance(each, slice) else slice(each, each + 1) for each in key)
        return Array([[pixel[channels] for pixel in row[xs]] for row in self.rows[ys]])

    def min(self):
        return min(self.values)

    def max(self):
        return max(self.values)

    def mean(self):
        return fmean(self.values)

    def tobytes(self):
        return repr(self.values).encode()


def pixels(top):
    return Array([[[value, value, value, 1.0] for value in picture(top)]] * ROWS)
