// The model sees a placeholder for each secret in a file, and writes that back. This puts the secrets in again.
import { ToolError } from '../../core/errors.ts';
import { REDACTED, type Redactor } from '../../core/redaction.ts';

interface Placeholder {
  /** What tells it from the others, the most telling first. */
  clues: string[];
  line: number;
  /** What it stands for. */
  value?: string;
}

/** `revised` was made from the redacted `original`. Throws where it is unclear which secret a placeholder stands for. */
export function withSecretsOf(original: string, revised: string, shown: string, redactor: Redactor): string {
  const spans = revised.includes(REDACTED) ? redactor.find(original) : [];
  if (spans.length === 0) return revised;
  const values = valuesIn(original, spans);
  const olds = placeholdersIn(redactor.redact(original)).map((old, at) => ({ ...old, value: values[at] }));
  const news = placeholdersIn(revised);
  match(olds, news);

  const unclear = news.find(({ value }) => value === undefined);
  if (unclear) {
    throw new ToolError(
      `It is unclear which secret ${REDACTED} stands for in line ${unclear.line} of the new ${shown}, so nothing was ` +
        'changed. Keep each placeholder after the name that it has now, or use edit on the text around it.',
    );
  }
  let at = 0;
  return revised.replaceAll(REDACTED, () => news[at++]?.value as string);
}

/** Whether `offset` lies inside a placeholder, where a change would destroy its secret. */
export function splitsPlaceholder(text: string, offset: number): boolean {
  return text.slice(Math.max(0, offset - REDACTED.length + 1), offset + REDACTED.length - 1).includes(REDACTED);
}

/** One for each placeholder of the redacted text. One that the file itself holds stands for itself. */
function valuesIn(original: string, spans: readonly [number, number][]): string[] {
  const literalsIn = (text: string): string[] => Array(text.split(REDACTED).length - 1).fill(REDACTED);
  const values = spans.flatMap(([start, end], at) => [
    ...literalsIn(original.slice(spans[at - 1]?.[1] ?? 0, start)),
    original.slice(start, end),
  ]);
  return [...values, ...literalsIn(original.slice(spans.at(-1)?.[1]))];
}

function placeholdersIn(text: string): Placeholder[] {
  const found: Placeholder[] = [];
  let [above, further] = ['', ''];
  for (const [at, untrimmed] of text.split('\n').entries()) {
    const line = untrimmed.trim();
    let end = 0;
    for (const [nth, before] of line.split(REDACTED).slice(0, -1).entries()) {
      end += before.length;
      const start = line.slice(0, end);
      const name = /[\w.-]+(?=["']?\s*[=:])/.exec(start)?.[0];
      const clues = [`${further}\n${above}\n${line}`, `${above}\n${line}`, line, start, name ?? start, `${at}`];
      found.push({ clues: clues.map((clue) => `${nth} ${clue}`), line: at + 1 });
      end += REDACTED.length;
    }
    // The lines of a private key are all alike, so each goes by what stands above the first.
    if (line !== '' && line !== REDACTED) [further, above] = [above, line];
  }
  return found;
}

/** Gives each new placeholder the value of the old one with which it shares its most telling clue. */
function match(olds: readonly Placeholder[], news: readonly Placeholder[]): void {
  const taken = new Set<Placeholder>();
  const kinds = olds[0]?.clues.length ?? 0;
  for (let kind = 0; kind < kinds; kind++) {
    // The last clue, the line's number, finds a variable that was renamed. A new one mustn't get its neighbour's secret.
    const candidates = byClue(kind === kinds - 1 ? olds.filter((old) => !taken.has(old)) : olds, kind);
    const open = news.filter(({ value }) => value === undefined);
    for (const [clue, group] of byClue(open, kind)) {
      const alike = candidates.get(clue) ?? [];
      const free = alike.filter((old) => !taken.has(old));
      const isOneSecret = new Set(alike.map(({ value }) => value)).size === 1;
      if (free.length !== group.length && !isOneSecret) continue;
      for (const [at, placeholder] of group.entries()) {
        const old = (free[at] ?? alike[0]) as Placeholder;
        placeholder.value = old.value;
        taken.add(old);
      }
    }
  }
}

function byClue(placeholders: readonly Placeholder[], kind: number): Map<string | undefined, Placeholder[]> {
  const groups = new Map<string | undefined, Placeholder[]>();
  for (const placeholder of placeholders) {
    const clue = placeholder.clues[kind];
    const group = groups.get(clue) ?? [];
    group.push(placeholder);
    groups.set(clue, group);
  }
  return groups;
}
