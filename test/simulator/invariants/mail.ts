// Each message is sent once and delivered once, and each run of a subagent makes one report.
import type { Entry, IncomingMessage } from '../../../src/core/events.ts';
import type { Universe } from '../universe.ts';
import { entriesOf, type Journals } from './journals.ts';

interface Letter {
  /** The text of a message, which the model never repeats, or which run a report is about. */
  name: string;
  to: string;
  at: number;
  report?: { outcome: string; reason?: string };
}

export function checkMail(universe: Universe, journals: Journals): void {
  const letters = [...journals].flatMap(([session, entries]) => lettersFrom(session, entries));
  const deliveries = [...journals].flatMap(([session, entries]) =>
    inboxOf(entries).map((name) => `${name} to ${session}`),
  );

  universe.insist(new Set(letters.map(({ name }) => name)).size === letters.length, 'A message was sent twice.');
  for (const delivery of deliveries) {
    const isSent = letters.some(({ name, to }) => delivery === `${name} to ${to}`);
    universe.insist(isSent, `${delivery} was never sent.`);
  }
  for (const letter of letters) {
    const what = `${letter.name} to ${letter.to}`;
    const times = deliveries.filter((delivery) => delivery === what).length;
    const holds = times === 1 || (times === 0 && mayWait(letter, journals.get(letter.to) ?? []));
    universe.insist(holds, `${what} was delivered ${times} times.`);
  }
}

function lettersFrom(session: string, entries: readonly Entry[]): Letter[] {
  const parent = entriesOf(entries, 'session_started')[0]?.lineage?.parent;
  return entries.flatMap((entry): Letter | [] => {
    const { at } = entry;
    if (entry.type === 'agent_spawned') return { name: entry.prompt, to: entry.session, at };
    if (entry.type === 'message_sent') return { name: entry.text, to: entry.to, at };
    if (entry.type !== 'run_ended' || !parent) return [];
    return { name: reportName(session, entry), to: parent, at, report: entry };
  });
}

function inboxOf(entries: readonly Entry[]): string[] {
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

/** Mail waits for the next run of an agent that was stopped or failed, as does news of a child that went down with it. */
function mayWait({ at, report }: Letter, recipient: readonly Entry[]): boolean {
  const end = entriesOf(recipient, 'run_ended').at(-1);
  if (!end) return false;
  if (end.outcome !== 'completed') return report !== undefined || at < end.at;
  return report?.reason === 'cascade' || report?.outcome === 'lost';
}
