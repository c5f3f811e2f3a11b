import { closestMatch } from '../../core/nearest.ts';

/** Says that `word` is none of `known`, and which one was probably meant. */
export function unknownKey(word: string, known: readonly string[]): string {
  if (/api.?key/i.test(word)) return 'is not a setting. Keys come from the environment, as in OPENAI_API_KEY';
  const meant = closestMatch(word, known);
  return meant ? `is unknown. Did you mean "${meant}"?` : `is unknown. The keys here are ${known.join(', ')}`;
}
