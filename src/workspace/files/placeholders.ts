// The model sees a placeholder for each secret in a file, and writes that back. This puts the secrets in again.

import { ToolError } from '../../core/errors.ts';
import { REDACTED, type Redactor } from '../../core/redaction.ts';

interface Placeholder {
  /** The text around it, in several forms from the most specific to the least, by which it is matched. */
  contexts: string[];
  line: number;
  /** The secret that it stands for. */
  value?: string;
}

/**
 * `revised`, which the model made from the redacted `original`, with each placeholder replaced by its secret. Throws
 * where it is unclear which secret a placeholder stands for.
 */
export function withSecretsOf(original: string, revised: string, shown: string, redactor: Redactor): string {
  const spans = revised.includes(REDACTED) ? redactor.find(original) : [];
  if (spans.length === 0) return revised;
  const values = valuesIn(original, spans);
  const oldPlaceholders = placeholdersIn(redactor.redact(original)).map((old, at) => ({ ...old, value: values[at] }));
  const newPlaceholders = placeholdersIn(revised);
  matchPlaceholders(oldPlaceholders, newPlaceholders);

  const unclear = newPlaceholders.find(({ value }) => value === undefined);
  if (unclear) {
    throw new ToolError(
      `It is unclear which secret ${REDACTED} stands for in line ${unclear.line} of the new ${shown}, so nothing was ` +
        'changed. Keep each placeholder after the name that it has now, or use edit on the text around it.',
    );
  }
  let at = 0;
  return revised.replaceAll(REDACTED, () => newPlaceholders[at++]?.value as string);
}

/** Whether `offset` lies inside a placeholder, where a change would destroy its secret. */
export function splitsPlaceholder(text: string, offset: number): boolean {
  return text.slice(Math.max(0, offset - REDACTED.length + 1), offset + REDACTED.length - 1).includes(REDACTED);
}

/**
 * The value behind each placeholder of the redacted text. A placeholder that is literally in the file stays as it is.
 */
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
  let [above, twoAbove] = ['', ''];
  for (const [at, untrimmed] of text.split('\n').entries()) {
    const line = untrimmed.trim();
    let end = 0;
    for (const [nth, before] of line.split(REDACTED).slice(0, -1).entries()) {
      end += before.length;
      const start = line.slice(0, end);
      const name = /[\w.-]+(?=["']?\s*[=:])/.exec(start)?.[0];
      const contexts = [`${twoAbove}\n${above}\n${line}`, `${above}\n${line}`, line, start, name ?? start, `${at}`];
      found.push({ contexts: contexts.map((context) => `${nth} ${context}`), line: at + 1 });
      end += REDACTED.length;
    }
    // The lines of a private key are all alike, so each is matched by the lines above the key.
    if (line !== '' && line !== REDACTED) [twoAbove, above] = [above, line];
  }
  return found;
}

/** Gives each new placeholder the value of the old one that has the same context, trying the most specific first. */
function matchPlaceholders(oldPlaceholders: readonly Placeholder[], newPlaceholders: readonly Placeholder[]): void {
  const taken = new Set<Placeholder>();
  const levels = oldPlaceholders[0]?.contexts.length ?? 0;
  for (let level = 0; level < levels; level++) {
    // The last context is the line number, for a renamed variable. It mustn't give a new variable its neighbour's
    // secret.
    const candidates = groupByContext(
      level === levels - 1 ? oldPlaceholders.filter((old) => !taken.has(old)) : oldPlaceholders,
      level,
    );
    const unmatched = newPlaceholders.filter(({ value }) => value === undefined);
    for (const [context, group] of groupByContext(unmatched, level)) {
      const alike = candidates.get(context) ?? [];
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

function groupByContext(placeholders: readonly Placeholder[], level: number): Map<string | undefined, Placeholder[]> {
  const groups = new Map<string | undefined, Placeholder[]>();
  for (const placeholder of placeholders) {
    const context = placeholder.contexts[level];
    const group = groups.get(context) ?? [];
    group.push(placeholder);
    groups.set(context, group);
  }
  return groups;
}
