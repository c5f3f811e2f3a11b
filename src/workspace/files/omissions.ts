// Recognises text that stands in for a part of a file, such as `// ... rest unchanged ...`. Written as it is, it would
// delete that part.

import { ToolError } from '../../core/errors.ts';
import { MARKDOWN } from '../../system/markdown-file.ts';
import { oneLine, pluralize } from '../../util/text.ts';

const MAX_LINE_CHARS = 200;
const COMMENT = /^(?:\/\/|\{?\/\*|\*\s|#|--|;|%|<!--|<%#|\{#|'|"""|REM\b)/i;
/** A remark in prose or data: in brackets, or after an ellipsis. Not `...rest` or `[...others]`, which are code. */
const ASIDE = /^(?:- |")?(?:[[(<]\s*)?(?:\.{3}\s|…)|^[[(<_*]+[a-z][\w ,.'-]* [\w ,.…'-]*[\])>_*]+$/i;
const TRAILING_COMMENT = /(?<=\s)(?:\/\/|\/\*|#|<!--).*/;
const opensWithEllipsis = (text: string): boolean => /^[^\p{L}\p{N}]*(?:\.{3}|…)/u.test(text);
const ELLIPSIS = /\.{3}|…/;
const THE_REST = /\b(?:rest|remain\w*|existing|other|previous|original|same|unchanged|omitted|snip\w*|truncated)\b/i;
const PART =
  '(?:code|file|content|function|method|class|line|section|implementation|import|test|setting|config|entrie|route|style|rule|document)';
const SAYS_SO = new RegExp(
  [
    String.raw`\b(?:rest|remainder|remaining|existing|other|previous|original|everything else)\b.{0,60}\b(?:unchanged|unmodified|untouched|identical|not shown|the same|as (?:before|above|is|it is|they are|it was|they were)|omitted|elided|remains?|goes? here)\W*$`,
    String.raw`^\W*(?:keep |the )?(?:rest of|remainder of|existing|unchanged|remaining)(?: \w+){0,2} ${PART}s?(?: here)?\W*$`,
    String.raw`\bfor brevity\b|^\W*(?:unchanged|same as before|no changes?(?: (?:below|above|here))?)\W*$`,
    String.raw`^\W*(?:${PART}s? )?(?:omitted|elided|truncated|snip|snipped|same as above)\W*$`,
    '(?:其余|其他|其它|以下).{0,12}(?:不变|省略)|以下(?:同じ|略)',
  ].join('|'),
  'i',
);

/** Looser signs, in several languages. They count only where most of the file would be lost. */
const HINTS_AT_IT =
  /\b(?:unchanged|omitted|keep\b.*\b(?:existing|other|rest))\b|^\W*(?:(?:the )?rest of\b|(?:existing \w+|etc)\W*$)|unverändert|inchangé|sin cambios|sem alteraç|inalterad|invariat|ongewijzigd|bez zmian|без изменений|остальн|나머지|생략|省略|変更なし/i;
const SENTENCE = /^(?:the )?(?:rest|remainder|remaining)\b/i;

function isOmission(line: string, losesMost: boolean): boolean {
  if (line.length > MAX_LINE_CHARS) return false;
  if (/^(?:\.{3}|…)$/.test(line)) return losesMost;
  const isRemark = COMMENT.test(line) || ASIDE.test(line) || (losesMost && SENTENCE.test(line));
  const remark = isRemark ? line : TRAILING_COMMENT.exec(line)?.[0];
  if (!remark) return false;
  if (losesMost && HINTS_AT_IT.test(remark)) return true;
  if (SAYS_SO.test(remark) || (ELLIPSIS.test(remark) && THE_REST.test(remark))) return true;
  // In any language, a comment that opens with an ellipsis stands for something.
  return remark === line && opensWithEllipsis(line);
}

const GAP_LINES = 10;

/** A new comment that stands alone where many old lines were. Whatever its words and language, it stands for them. */
function commentAtGap(old: readonly string[], text: string): string | undefined {
  const places = new Map(old.map((line, at) => [line, at]));
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  let lastKept = -1;
  for (const [at, line] of lines.entries()) {
    lastKept = places.get(line) ?? lastKept;
    const isAlone = !/[\p{L}\p{N}]/u.test(lines[at + 1] ?? '');
    if (places.has(line) || !isAlone || lastKept < 0 || !/^(?:\/\/|\{?\/\*|#|--|<!--).*\p{L}/u.test(line)) continue;
    const next = lines.find((each, index) => index > at && /[\p{L}\p{N}]/u.test(each));
    const resumesAt = next === undefined ? old.length : places.get(next);
    if (resumesAt !== undefined && resumesAt - lastKept > GAP_LINES) return line;
  }
  return undefined;
}

/** Throws if `text` drops lines of `old` and has a new remark in their place. */
export function requireNoOmission(old: string, text: string, shown: string): void {
  const linesOf = (each: string): Set<string> =>
    new Set(
      each
        .split(/\r\n?|\n/)
        .map((line) => line.trim())
        .filter(Boolean),
    );
  const [before, after] = [linesOf(old), linesOf(text)];
  const lost = [...before].filter((line) => !after.has(line)).length;
  if (lost < 2) return;
  const losesMost = after.size < before.size / 2 && lost >= 10;
  const omission =
    [...after].find((line) => !before.has(line) && isOmission(line, losesMost)) ??
    (losesMost && !MARKDOWN.test(shown) ? commentAtGap([...before], text) : undefined);
  if (omission === undefined) return;
  throw new ToolError(
    `"${oneLine(omission, 100)}" seems to stand for text that was left out, and ${pluralize(lost, 'line')} of ${shown} ` +
      'would be lost. Nothing was changed. Give the text in full, or edit only the parts that change. ' +
      'If that line is meant as it is, add it in an edit of its own.',
  );
}
