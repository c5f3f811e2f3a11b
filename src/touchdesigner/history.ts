// Stores what is needed to undo changes to operators. Each response of the bridge is saved as one blob, and a change in
// the journal is a pointer into that blob.
import { BelayError } from '../core/errors.ts';
import type { Blobs } from '../core/ports/store.ts';
import type { Change } from '../core/ports/target.ts';
import { canonicalJson } from '../util/json.ts';
import type { OperatorChange, OperatorFields } from './protocol.ts';

type Pointer = { blob: string; at: number };

export function storeResponse(blobs: Blobs, response: object): Promise<string> {
  return blobs.put(Buffer.from(JSON.stringify(response)));
}

export async function loadResponse<Body>(blobs: Blobs, blob: string): Promise<Body> {
  const bytes = await blobs.get(blob);
  if (!bytes)
    throw new BelayError('store', `The record of a TouchDesigner batch is missing or damaged (blob ${blob}).`);
  return JSON.parse(Buffer.from(bytes).toString());
}

export function operatorPathOf({ before, after }: OperatorChange): string {
  return (after ?? before)?.path ?? '';
}

/** Drops the leading slash, with which the runtime would take an operator's path for a file's. */
export const withoutRoot = (path: string): string => path.slice(1);

export function changesIn(blob: string, changes: readonly OperatorChange[]): Change[] {
  return changes.map((change, at) => ({
    path: withoutRoot(operatorPathOf(change)),
    before: change.before && { blob, at },
    after: change.after && { blob, at },
    by: change.scripted ? 'command' : 'edit',
  }));
}

/** Merges the changes into one for each operator, from its first state to its last, following renames. */
export async function netChanges(blobs: Blobs, changes: readonly Change[]): Promise<OperatorChange[]> {
  const pointers = changes.map(({ before, after }) => (after ?? before) as Pointer);
  const net: OperatorChange[] = [];
  let response: { changes: OperatorChange[] } = { changes: [] };
  let byCurrentPath = new Map<string | undefined, OperatorChange>();
  for (const [n, { blob, at }] of pointers.entries()) {
    // The changes of one request happened together, so each is matched against the state before that request.
    if (at === 0 || blob !== pointers[n - 1]?.blob) {
      response = await loadResponse(blobs, blob);
      byCurrentPath = new Map(net.flatMap((each) => (each.after ? [[each.after.path, each]] : [])));
    }
    const change = withoutVisibleTab(response.changes[at] as OperatorChange);
    const earlier = byCurrentPath.get(change.before?.path);
    const restored = change.before ? undefined : net.find((each) => isRestoredBy(each, change));
    if (earlier) mergeInto(earlier, change);
    else if (restored) restored.after = change.after;
    else net.push(change);
  }
  return net.filter(hasEffect);
}

function hasEffect({ before, after, extras }: OperatorChange): boolean {
  if (canonicalJson(before) !== canonicalJson(after)) return true;
  return before !== null && Object.entries(extras?.after ?? {}).some(([name, value]) => extras?.before[name] !== value);
}

/** Older bridges recorded which tab of the parameter dialog was open, and that would read as an edit by the user. */
function withoutVisibleTab(change: OperatorChange): OperatorChange {
  for (const fields of [change.before, change.after]) delete fields?.['par pageindex'];
  return change;
}

/** Whether `created` brings a deleted operator back exactly as it was, as an undo does. */
function isRestoredBy({ before, after }: OperatorChange, created: OperatorChange): boolean {
  return !after && before?.path === created.after?.path && canonicalJson(before) === canonicalJson(created.after);
}

function mergeInto(earlier: OperatorChange, next: OperatorChange): void {
  // A field that changed between two batches was edited by the user, and an undo must keep that edit.
  for (const field of changedFields(earlier.after, next.before)) {
    const userValue = next.before?.[field];
    if (!earlier.before) earlier.adopted = true;
    else if (userValue === undefined) delete earlier.before[field];
    else earlier.before[field] = userValue;
  }
  if (next.extras) {
    earlier.extras = {
      before: { ...next.extras.before, ...earlier.extras?.before },
      after: { ...earlier.extras?.after, ...next.extras.after },
    };
  }
  earlier.after = next.after;
  earlier.snapshot = next.snapshot;
  earlier.scripted ||= next.scripted;
}

function changedFields(one: OperatorFields | null, other: OperatorFields | null): string[] {
  return Object.keys({ ...one, ...other }).filter(
    (field) => canonicalJson(one?.[field]) !== canonicalJson(other?.[field]),
  );
}
