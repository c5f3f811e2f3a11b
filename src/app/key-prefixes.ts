// Apart from `keys.ts`, because the browser page imports this and can't load code that reads files.

const PREFIXES = { 'sk-ant-': 'anthropic', 'sk-or-': 'openrouter', 'sk-proj-': 'openai', AIza: 'gemini' };

/** The provider that issued a key, where its prefix tells. Saved under any other, it would go to the wrong company. */
export function issuerOf(key: string): string | undefined {
  return Object.entries(PREFIXES).find(([prefix]) => key.trim().startsWith(prefix))?.[1];
}
