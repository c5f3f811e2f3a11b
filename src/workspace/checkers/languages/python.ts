import { MB } from '../../../core/limits.ts';
import { isolatedParser } from '../isolated.ts';
import { type Language, offsetOf, splitLineAt } from '../language.ts';

/** With no rule selected, Ruff reports syntax errors alone. */
const { ask, warmUp } = isolatedParser<{ text: string }, { message: string; row: number; column: number }[]>(
  '@astral-sh/ruff-wasm-nodejs',
  `({ default: { Workspace, PositionEncoding } }) => {
    const ruff = new Workspace({ 'target-version': 'py315', lint: { select: [] } }, PositionEncoding.Utf16);
    return ({ text }) => ruff.check(text).map(({ message, start_location }) => ({ message, ...start_location }));
  }`,
);

const OTHER_VERSION = /syntax was (?:added|removed)/;

/** Each is matched against the line of the first error. */
const DIALECTS = [
  // Python 2
  /(?:^|[:;])\s*(?:print|exec)(?:\s+[\w'"[{`-]|\s*>>|['"])/,
  /(?:^|:)\s*raise\s+[\w.]+(?:\[\w+\]|\(\))?\s*,/,
  /(?:^|\[.*)\s*for \w+ in [\w.]+, [\w.]+(?:, [\w.]+)*(?:\]|$)/,
  /^\s*except\b.*,\s*[\w.]*[.(]/,
  /<>|\b0\d+\b(?![.'"])|\b(?:\d+|0x[\da-f]+)L\b|\bur['"]/i,
  /(?:[=(,+%]|\breturn)\s*`[^`]+`/,
  /\bdef\s+\w+\s*\((?:.*,)?\s*\(\w+,[\w, ()]*\)\s*[,)=]|\blambda\s*(?:\w+,\s*)*\(\w+,/,
  /[.(,]\s*(?:async|await)\s*[=,)(.]|^\s*(?:True|False|async)\s*=|\b(?:def|import)\s+(?:async|await)\b/,
  // IPython and xonsh
  /^\s*(?:[\w, ]+=\s*)?(?:%{1,2}[a-z]|![\w./!$])|^\s*\?{1,2}[\w.]+$|^\s*[\w.]+\?{1,2}$|^\s*\$[A-Z_]+\s*=/,
  // Cython
  /^\s*(?:cp?def|ctypedef|cimport|from\s+\S+\s+cimport)\s/,
  // Proposed: `?.`, `?[` and `??`
  /[\w)\]]\?[.[]\w|\s\?\?=?\s/,
];

/** Python 2 has no `\u` in a plain string, and takes any byte in a `b''` one. */
const STRING_ERROR = /unicode|non-ASCII|ASCII literal/i;
const SURELY_PYTHON_3 = /^[ \t]*(?:async def |def .*\) *->)|[\s(=]f["'].{0,200}\{/m;

/** Python 2 reads a tab as up to eight spaces, where Python 3 refuses to mix them. */
const expandTabs = (text: string): string =>
  text.replace(/^[ \t]+/gm, (indent) => indent.replace(/ {8}| {0,7}\t/g, ' '.repeat(8)));
const PRINT_STATEMENT = /^[ \t]*print +(?:['"\\]|>>)/m;

export const python: Language = {
  maxBytes: 2 * MB,
  warmUp,
  filler: 'x',
  placeholders: /\$\{\w+\}|\$[a-z_]\w*/gi,
  async parse(text, { env }) {
    const errors = (await ask({ text }, env)).filter(({ message }) => !OTHER_VERSION.test(message));
    return errors
      .sort((a, b) => a.row - b.row || a.column - b.column)
      .slice(0, 1)
      .map(({ message, row, column }) => ({ message, offset: offsetOf(text, row, column) }));
  },
  async isDialect(text, error, source) {
    const { line } = splitLineAt(text, error.offset);
    if (DIALECTS.some((dialect) => dialect.test(line))) return true;
    if ((STRING_ERROR.test(error.message) || PRINT_STATEMENT.test(text)) && !SURELY_PYTHON_3.test(text)) return true;
    if (/^#!.*python2/.test(text) || /^#.*coding[:=]\s*(?!utf|latin|iso|ascii|cp|us-)\w/im.test(text.slice(0, 200)))
      return true;
    if (!/^\t/m.test(text) || SURELY_PYTHON_3.test(text)) return false;
    const expanded = expandTabs(text);
    const [next] = (await python.parse(expanded, source)) ?? [];
    return !next || DIALECTS.some((dialect) => dialect.test(splitLineAt(expanded, next.offset).line));
  },
};
