// A call's result is written before its batch is checked. After a rollback, "Edited" would be a lie, so each such result
// is replaced before the model sees it.

import type { EntryOf, PlannedCall } from '../../core/events.ts';
import { callOf } from '../../core/fold.ts';
import type { BatchReport } from '../../core/ports/target.ts';
import { isRecord } from '../../util/json.ts';
import type { AgentContext } from '../context.ts';

const ALLOW_ERRORS = ' Only if a file is meant not to parse, as a broken fixture is, set allow_errors.';

export function correctResults(
  { state, resources }: AgentContext,
  calls: readonly PlannedCall[],
  { rollback, changes }: BatchReport,
): EntryOf<'batch_checked'>['corrected'] {
  if (rollback !== 'reverted' && rollback !== 'failed') return undefined;
  const reverted = calls.filter(
    ({ call, edits }) =>
      edits && callOf(state, call).result?.status === 'ok' && !changes.some(({ path }) => edits.paths.includes(path)),
  );
  // A small model isn't shown that argument, and so isn't told of it: it would send the same broken text again, with it.
  const mentions = reverted.findLast(({ call }) => {
    const properties = resources.tools.get(callOf(state, call).tool)?.parameters.properties;
    return isRecord(properties) && 'allow_errors' in properties;
  });
  return reverted.map(({ call, summary }) => ({
    call,
    text: `Not applied (${summary}): this change was reverted with the rest of its batch.${call === mentions?.call ? ALLOW_ERRORS : ''}`,
  }));
}
