/** The one of `known` that `word` is probably a slip for. */
export function closestMatch(word: string, known: readonly string[]): string | undefined {
  const queuedMessages = (text: string): string => text.toLowerCase().replace(/[-_\s]/g, '');
  const typed = queuedMessages(word.slice(0, 100));
  const [best] = known
    .map((key) => ({ key, edits: editDistance(typed, queuedMessages(key)) }))
    .sort((a, b) => a.edits - b.edits);
  return best && best.edits <= Math.max(2, typed.length / 3) ? best.key : undefined;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((next[j] ?? 0) + 1, (row[j + 1] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}
