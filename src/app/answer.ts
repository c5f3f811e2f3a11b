// Answers a paused agent's calls while other agents of its tree are still running, in this process or another.
import { randomUUID } from 'node:crypto';
import { type StoreLocation, withServices } from '../api/services.ts';
import { BelayError } from '../core/errors.ts';
import { noticesOfKind, type UserDecision } from '../core/ports/inbox.ts';
import type { Store } from '../core/ports/store.ts';
import { sanitize } from '../core/redaction.ts';
import { awaitedBy } from '../policy/pauses.ts';
import { readTreeSummary } from '../session/read-tree.ts';

const POLL_MS = 100;
const TIMEOUT_SECONDS = 30;

/** The lists hold call ids. `answer` goes to the agents whose calls are named, and answers a question that is. */
export type NamedDecisions = Partial<Pick<UserDecision, 'approve' | 'deny' | 'answer'>>;

/**
 * Resolves to true once the running process has journaled the decisions. False means that no process runs the session,
 * or no longer: nothing was done, and the same decisions go to `resume`.
 */
export function answerWhileRunning(place: StoreLocation, session: string, given: NamedDecisions): Promise<boolean> {
  return withServices(place, async ({ store, redactor, now, sleep }) => {
    if (!(await store.owner(session))) return false;
    const { approve = [], deny = [], answer } = given;
    const ids = [...approve, ...deny];
    if (!(await awaitsAny(store, session, ids))) {
      throw new BelayError('refused', `Session ${session} is running, and none of those calls waits for an answer.`);
    }
    const text = answer && sanitize(answer, redactor);
    const decision: UserDecision = { kind: 'decision', id: randomUUID(), approve, deny, answer: text };
    const giveUpAt = now() + TIMEOUT_SECONDS * 1000;
    try {
      for (;;) {
        // The journal is read last, so an answer that is taken just as the process ends counts as taken.
        const [owner, notices] = [await store.owner(session), await store.inbox.read(session)];
        const posted = noticesOfKind(notices, 'decision').find(({ id }) => id === decision.id);
        if (posted?.problem) throw new BelayError('refused', posted.problem);
        if (!posted && !(await awaitsAny(store, session, ids))) return true;
        if (!owner) return !(await awaitsAny(store, session, ids));
        if (now() > giveUpAt || notices.some(({ kind }) => kind === 'commission')) throw notTaken(session);
        // Posted again if it has gone unanswered, as a process that takes the session over discards it.
        if (!posted) await store.inbox.post(session, decision);
        await sleep(POLL_MS, new AbortController().signal);
      }
    } finally {
      await store.inbox.withdraw(session, decision);
    }
  });
}

async function awaitsAny(store: Store, session: string, ids: readonly string[]): Promise<boolean> {
  const { sessions } = await readTreeSummary(store, session);
  return [...sessions.values()].some((state) => awaitedBy(sessions, state).some(({ id }) => ids.includes(id)));
}

function notTaken(session: string): BelayError {
  const advice = 'Answer again once the other agents have finished, or stop the run first.';
  return new BelayError('refused', `The process that runs ${session} did not take the answer. ${advice}`);
}
