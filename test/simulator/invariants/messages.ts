// Each message is sent once and delivered once, and each run of a subagent makes one report.
import type { Entry, IncomingMessage } from '../../../src/core/events.ts';
import type { Universe } from '../universe.ts';
import { entriesOf, type Journals } from './journals.ts';

interface SentMessage {
  /** The text of a message, which the model never repeats, or which run a report is about. */
  name: string;
  to: string;
  at: number;
  report?: { outcome: string; reason?: string };
}

export function checkMessages(universe: Universe, journals: Journals): void {
  const sent = [...journals].flatMap(([session, entries]) => messagesFrom(session, entries));
  const deliveries = [...journals].flatMap(([session, entries]) =>
    receivedIn(entries).map((name) => `${name} to ${session}`),
  );

  universe.check(new Set(sent.map(({ name }) => name)).size === sent.length, 'A message was sent twice.');
  for (const delivery of deliveries) {
    const isSent = sent.some(({ name, to }) => delivery === `${name} to ${to}`);
    universe.check(isSent, `${delivery} was never sent.`);
  }
  for (const message of sent) {
    const what = `${message.name} to ${message.to}`;
    const times = deliveries.filter((delivery) => delivery === what).length;
    const holds = times === 1 || (times === 0 && mayWait(message, journals.get(message.to) ?? []));
    universe.check(holds, `${what} was delivered ${times} times.`);
  }
}

/** A message that was accepted is delivered once and answered, and one that was refused is never delivered. */
export function checkUserMessages(universe: Universe, journals: Journals): void {
  for (const [text, verdict] of universe.sent) {
    const isDelivery = (entry: Entry): boolean =>
      entry.type === 'message_received' && entry.message.text.endsWith(text);
    const times = [...journals.values()].flat().filter(isDelivery).length;
    const holds = verdict === 'unknown' ? times <= 1 : times === Number(verdict === 'accepted');
    universe.check(holds, `${text} was ${verdict}, and was delivered ${times} times.`);
    for (const entries of journals.values()) {
      const since = entries.findIndex(isDelivery);
      const next = entries
        .slice(since)
        .find(
          (entry) => entry.type === 'model_replied' || (entry.type === 'run_ended' && entry.outcome === 'completed'),
        );
      universe.check(since < 0 || next?.type === 'model_replied', `A run completed without answering ${text}.`);
    }
  }
}

function messagesFrom(session: string, entries: readonly Entry[]): SentMessage[] {
  const parent = entriesOf(entries, 'session_started')[0]?.lineage?.parent;
  return entries.flatMap((entry): SentMessage | [] => {
    const { at } = entry;
    if (entry.type === 'agent_spawned') return { name: entry.prompt, to: entry.session, at };
    if (entry.type === 'message_sent') return { name: entry.text, to: entry.to, at };
    if (entry.type !== 'run_ended' || !parent) return [];
    return { name: reportName(session, entry), to: parent, at, report: entry };
  });
}

function receivedIn(entries: readonly Entry[]): string[] {
  return entries
    .flatMap((entry): IncomingMessage | [] =>
      entry.type === 'run_started' ? entry.input : entry.type === 'message_received' ? entry.message : [],
    )
    .flatMap(({ from, text, report }) =>
      from.kind !== 'agent' ? [] : report ? reportName(from.session, report) : text,
    );
}

function reportName(session: string, { run, outcome }: { run: number; outcome: string }): string {
  return `The report that run ${run} of ${session} ${outcome}`;
}

/**
 * A message may stay queued for an agent that was stopped or failed, as may the report of a child that ended with it.
 */
function mayWait({ at, report }: SentMessage, recipient: readonly Entry[]): boolean {
  const end = entriesOf(recipient, 'run_ended').at(-1);
  if (!end) return false;
  if (end.outcome !== 'completed') return report !== undefined || at < end.at;
  return report?.reason === 'cascade' || report?.outcome === 'lost';
}
