// What the journals must say at the end. They are read entry by entry, without the fold, which is under test.

import type { Entry, EntryOf } from '../../../src/core/events.ts';
import { BROKEN } from '../target.ts';
import { ONCE } from '../tools.ts';
import type { Universe } from '../universe.ts';

export type Journals = ReadonlyMap<string, readonly Entry[]>;

export function entriesOf<Type extends Entry['type']>(entries: readonly Entry[], type: Type): EntryOf<Type>[] {
  return entries.filter((entry): entry is EntryOf<Type> => entry.type === type);
}

export function checkJournals(universe: Universe, journals: Journals): void {
  for (const [session, entries] of journals) {
    runsSettleOnce(universe, session, entries);
    budgetHolds(universe, session, entries);
    for (const { failure } of entriesOf(entries, 'recovery_decided')) {
      universe.check(failure.category !== 'internal', `The runtime threw in ${session}: ${failure.message}`);
    }
  }
  resultsAreTrue(universe, journals);
  changesAreRecorded(universe, journals);
}

/** Runs follow one another, and each ends once. Only a person's retry opens a failed one again. */
function runsSettleOnce(universe: Universe, session: string, entries: readonly Entry[]): void {
  let [run, isOpen] = [0, false];
  for (const entry of entries) {
    // A run that has failed warns of the messages that it never saw.
    if (entry.type === 'warned') continue;
    const opens = entry.type === 'run_started' || (entry.type === 'run_resumed' && entry.retry === true);
    const isInTurn = entry.type === 'session_started' || opens ? !isOpen : isOpen;
    if (entry.type === 'run_started') run++;
    const isThisRun = !('run' in entry) || entry.run === run;
    universe.check(isInTurn && isThisRun, `Entry ${entry.seq} of ${session}, ${entry.type}, is out of turn.`);
    isOpen = opens || (isOpen && entry.type !== 'run_ended');
  }
  universe.check(!isOpen, `Run ${run} of ${session} never ended.`);
}

/** Only a good reply or a person refills the budget. A crash doesn't. */
function budgetHolds(universe: Universe, session: string, entries: readonly Entry[]): void {
  let spent: string[] = [];
  for (const entry of entries) {
    const awaitsPerson = entry.type === 'run_ended' || (entry.type === 'run_suspended' && entry.pause);
    if (awaitsPerson || entry.type === 'model_replied') spent = [];
    if (entry.type !== 'recovery_decided') continue;
    const { action } = entry.decision;
    const isOnTheClock = action === 'retry' && universe.scenario.settings.deadline !== undefined;
    if (action !== 'pause' && action !== 'halt' && !isOnTheClock) spent.push(action);
    const times = (which: string): number => spent.filter((each) => each === which).length;
    const holds = spent.length <= 12 && times('retry') <= 8 && times('rotate') <= 3 && times('failover') <= 2;
    universe.check(holds, `${session} overspent its recovery budget: ${spent.join(', ')}.`);
  }
}

/** Every call has one result, which agrees with what happened. A result that was announced is still there. */
function resultsAreTrue(universe: Universe, journals: Journals): void {
  const accountedFor = new Set<string>();
  const texts = new Set<string>();
  for (const [session, entries] of journals) {
    const results = entriesOf(entries, 'call_finished');
    for (const { id, tool, item } of callsIn(entries)) {
      const [result, ...more] = results.filter(({ call }) => call === id).map((entry) => entry.result);
      universe.check(result && more.length === 0, `Call ${id} of ${session} has not exactly one result.`);
      texts.add(result?.text ?? '');
      if (!ONCE.includes(tool)) continue;
      universe.check(result?.status !== 'ok' || universe.effects.has(item), `${item} is said to be done, and isn't.`);
      if (result?.status === 'ok' || result?.status === 'interrupted') accountedFor.add(item);
    }
  }
  for (const item of universe.effects)
    universe.check(accountedFor.has(item), `${item} happened, and no result says so.`);
  for (const [item, text] of universe.receipts) universe.check(texts.has(text), `The result of ${item} was lost.`);
}

function callsIn(entries: readonly Entry[]): { id: string; tool: string; item: string }[] {
  return entriesOf(entries, 'model_replied').flatMap(({ seq, parts, truncated }) =>
    parts
      .filter((part) => part.type === 'call')
      .flatMap(({ name, json }, n) => {
        const { item, calls } = JSON.parse(json);
        if (!calls || truncated) return { id: `${seq}.${n}`, tool: name, item };
        return calls.map(({ tool, args }, m) => ({ id: `${seq}.${n}.${m}`, tool, item: args.item }));
      }),
  );
}

/** No batch escapes its check: nothing broken stays, and what stays is on record. */
function changesAreRecorded(universe: Universe, journals: Journals): void {
  const reports = entriesOf([...journals.values()].flat(), 'batch_checked');
  const recorded = reports.flatMap(({ report }) => report.changes.map(({ path }) => path)).sort();
  const present = [...universe.files.keys()].filter((path) => !universe.unchecked.has(path)).sort();
  universe.check(!present.some((path) => universe.files.get(path) === BROKEN), 'A broken file was left in the target.');
  universe.check(`${recorded}` === `${present}`, `The journals record [${recorded}], and the target has [${present}].`);
}
