// JSON values, and reading fields from JSON of unknown shape.

export type Json = string | number | boolean | null | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The parsed value, or undefined if `text` isn't JSON. */
export function tryParseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

/** How deep `text` nests, found without parsing it: a value that nests too deep overflows the stack of its readers. */
export function nestingOf(text: string): number {
  let depth = 0;
  let deepest = 0;
  let inString = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (inString) {
      if (char === '\\') at++;
      else if (char === '"') inString = false;
    } else if (char === '"') inString = true;
    else if (char === '{' || char === '[') deepest = Math.max(deepest, ++depth);
    else if (char === '}' || char === ']') depth--;
  }
  return deepest;
}

// Servers send null, nothing and the wrong type for "absent". These read all three alike.

export type Fields = Record<string, unknown>;

export const asFields = (value: unknown): Fields => (isRecord(value) ? value : {});
export const asList = (value: unknown): Fields[] => (Array.isArray(value) ? value.filter(isRecord) : []);
export const asText = (value: unknown): string => (typeof value === 'string' ? value : '');
export const asCount = (value: unknown): number => (Number.isFinite(value) ? Math.max(0, value as number) : 0);
