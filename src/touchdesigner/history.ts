// The stored inverses. An answer of the bridge is one blob, and the journal's changes point into it.
import { BelayError } from '../core/errors.ts';
import type { Blobs } from '../core/ports/store.ts';
import type { Change } from '../core/ports/target.ts';
import { canonicalJson } from '../util/json.ts';
import type { OperatorChange, OperatorFields } from './protocol.ts';

type Pointer = { blob: string; at: number };

export function storeChange(blobs: Blobs, answer: object): Promise<string> {
  return blobs.put(Buffer.from(JSON.stringify(answer)));
}

export async function loadChange<Answer>(blobs: Blobs, blob: string): Promise<Answer> {
  const bytes = await blobs.get(blob);
  if (!bytes)
    throw new BelayError('store', `The record of a TouchDesigner batch is missing or damaged (blob ${blob}).`);
  return JSON.parse(Buffer.from(bytes).toString());
}

export function operatorPathOf({ before, after }: OperatorChange): string {
  return (after ?? before)?.path ?? '';
}

/** The runtime takes a path with a leading slash for a file's. */
export const withoutRoot = (path: string): string => path.slice(1);

export function changesIn(blob: string, changes: readonly OperatorChange[]): Change[] {
  return changes.map((change, at) => ({
    path: withoutRoot(operatorPathOf(change)),
    before: change.before && { blob, at },
    after: change.after && { blob, at },
    by: change.scripted ? 'command' : 'edit',
  }));
}

/** One change for each operator, from how it first was to how it was left, under whatever names it has had. */
export async function netChanges(blobs: Blobs, changes: readonly Change[]): Promise<OperatorChange[]> {
  const pointers = changes.map(({ before, after }) => (after ?? before) as Pointer);
  const net: OperatorChange[] = [];
  let answer: { changes: OperatorChange[] } = { changes: [] };
  let standing = new Map<string | undefined, OperatorChange>();
  for (const [n, { blob, at }] of pointers.entries()) {
    // The changes of one request happened at once, so each continues what stood before that request.
    if (at === 0 || blob !== pointers[n - 1]?.blob) {
      answer = await loadChange(blobs, blob);
      standing = new Map(net.flatMap((each) => (each.after ? [[each.after.path, each]] : [])));
    }
    const change = answer.changes[at] as OperatorChange;
    const earlier = standing.get(change.before?.path);
    const revived = change.before ? undefined : net.find((each) => isRevival(each, change));
    if (earlier) extend(earlier, change);
    else if (revived) revived.after = change.after;
    else net.push(change);
  }
  return net.filter(({ before, after }) => canonicalJson(before) !== canonicalJson(after));
}

/** Whether a deleted operator has come back just as it was, as by an undo. */
function isRevival({ before, after }: OperatorChange, made: OperatorChange): boolean {
  return !after && before?.path === made.after?.path && canonicalJson(before) === canonicalJson(made.after);
}

function extend(earlier: OperatorChange, next: OperatorChange): void {
  // What differs between the two is a person's work, and becomes part of what an undo goes back to.
  for (const field of differing(earlier.after, next.before)) {
    const theirs = next.before?.[field];
    if (!earlier.before) earlier.adopted = true;
    else if (theirs === undefined) delete earlier.before[field];
    else earlier.before[field] = theirs;
  }
  earlier.after = next.after;
  earlier.snapshot = next.snapshot;
  earlier.scripted ||= next.scripted;
}

function differing(one: OperatorFields | null, other: OperatorFields | null): string[] {
  return Object.keys({ ...one, ...other }).filter(
    (field) => canonicalJson(one?.[field]) !== canonicalJson(other?.[field]),
  );
}
