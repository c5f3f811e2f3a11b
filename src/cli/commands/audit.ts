// `belay audit`: prints each recovery decision of a session.

import { readAudit } from '../../app/sessions.ts';
import type { Flags } from '../../app/settings/validate.ts';
import type { RecoveryBudget } from '../../core/failure.ts';
import { formatDuration } from '../../util/text.ts';
import { findSession } from '../locations.ts';
import { line, timestamp } from '../terminal/format.ts';
import { note, print, printJson } from '../terminal/streams.ts';
import { styleFor } from '../terminal/style.ts';

const style = styleFor(process.stdout);

export async function audit(flags: Flags, session: string): Promise<number> {
  const decisions = await readAudit(await findSession(session, flags.store), session);
  if (flags.json) {
    for (const decision of decisions) printJson(decision);
    return 0;
  }
  if (decisions.length === 0) note(`${session} has needed no recovery.`);
  for (const decision of decisions) {
    const { at, run, step, category, action, strategy, waitMs, succeeded, message, reason, budget } = decision;
    const who = decision.session === session ? '' : ` of ${line(decision.session)}`;
    const wait = waitMs && waitMs >= 100 ? ` after ${formatDuration(waitMs)}` : '';
    const result = succeeded ? style.green('worked') : succeeded === null ? 'no attempt followed' : style.red('failed');
    print(
      `${style.dim(timestamp(at))} run ${run}, step ${step}${who}`,
      `  ${style.bold(category)}: ${line(message, 1000)}`,
      `  ${style.bold(action)}${wait} (${line(strategy)}), ${result}: ${line(reason, 1000)}`,
      style.dim(`  left: ${describeBudget(budget.before, budget.after)}`),
    );
  }
  return 0;
}

function describeBudget(before: RecoveryBudget, after: RecoveryBudget): string {
  const kinds = ['attempts', 'retries', 'rotations', 'failovers'] as const;
  return kinds.map((kind) => `${kind} ${before[`${kind}Left`]}→${after[`${kind}Left`]}`).join(', ');
}
