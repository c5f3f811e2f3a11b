// One tool of each kind. Their real effects are recorded in the `Universe`, to be compared with what the journal says.

import { z } from 'zod';
import type { ToolContext } from '../../src/api/define-tool.ts';
import { Unavailable } from '../../src/core/errors.ts';
import { defineTool } from '../../src/index.ts';
import type { Process } from './process.ts';

type Call = ToolContext<Process>;

const PIXEL = Buffer.from('GIF89a\x01\0\x01\0\0\0\0;', 'latin1');
const input = z.object({ item: z.string() });

const timedOut = (): Error => new Error('The request timed out.');
const FAULTS_BEFORE_THE_EFFECT = [
  timedOut,
  () => new Error('The service says no.'),
  () => Object.assign(new Error('Nobody listens.'), { code: 'ECONNREFUSED' }),
  () => new Unavailable('The service has stayed away.'),
];

/** A request to a service, which may be lost on the way there or on the way back. */
async function request(what: string, { context: process, signal }: Call, effect: () => void): Promise<void> {
  const { universe } = process;
  await process.spendTime(what, signal);
  if (universe.injects('toolFault')) throw universe.random.pick(FAULTS_BEFORE_THE_EFFECT)();
  await process.act(what, effect);
  await process.spendTime(what, signal);
  if (universe.injects('toolFault')) throw timedOut();
}

async function look({ item }: { item: string }, call: Call) {
  const { random } = call.context.universe;
  await request('a read', call, () => {});
  return random.chance(0.3) ? PIXEL : `${item} holds ${'words '.repeat(random.pick([1, 100, 900]))}`;
}

async function doAgainSafely({ item }: { item: string }, call: Call) {
  const { universe } = call.context;
  await request('an idempotent effect', call, () =>
    universe.check(!universe.receipts.has(item), `${item} ran again after it had finished.`),
  );
  return `Receipt for ${item}.`;
}

async function doOnce({ item }: { item: string }, call: Call) {
  const { universe } = call.context;
  await request('a once effect', call, () => {
    call.context.trace(`EFFECT ${item}`);
    universe.check(!universe.effects.has(item), `The effect of ${item} happened twice.`);
    universe.effects.add(item);
  });
  return `Receipt for ${item}.`;
}

async function readBack({ item }: { item: string }, { context: process, signal }: Call) {
  const { universe } = process;
  await process.spendTime('a read-back', signal);
  if (universe.injects('toolFault')) return undefined;
  return { happened: universe.effects.has(item), result: `Receipt for ${item}.` };
}

const key = ({ item }: { item: string }): string => item;

export const TOOLS = [
  defineTool({ name: 'look', description: 'Reads.', input, effect: 'read', run: look }),
  defineTool({ name: 'lookup', description: 'Is deferred.', input, effect: 'read', deferred: true, run: look }),
  defineTool({ name: 'tag', description: 'Is safe to repeat.', input, effect: 'idempotent', run: doAgainSafely }),
  defineTool({ name: 'mail', description: 'Happens once.', input, run: doOnce }),
  defineTool({ name: 'pay', description: 'Can be read back.', input, readBack, run: doOnce }),
  defineTool({ name: 'ship', description: 'Has a business key.', input, key, run: doOnce }),
  defineTool({ name: 'refund', description: 'Has a key and a read-back.', input, key, readBack, run: doOnce }),
];

export const KEYED = ['ship', 'refund'];
export const ONCE = ['mail', 'pay', ...KEYED];
