// Checked by `npm run typecheck`: a tool, a hook or a callback never gets less of a context than it declares.
import { z } from 'zod';
import { connect, startWorker } from '../../src/fleet/index.ts';
import { type Agent, createAgent, defineTool, memory, type Tool } from '../../src/index.ts';

type Customer = { customer: string };
type Tenant = { tenantId: string };

const model = 'openai/main';
const about = { description: 'Does it.', input: z.object({ order: z.string() }) };
const plain = defineTool({ ...about, name: 'plain', run: ({ order }) => order });
const refund = defineTool({
  ...about,
  name: 'refund',
  run: ({ order }, { context }: { context: Customer }) => order + context.customer,
});
const audit = defineTool<{ order: string }, Tenant>({
  ...about,
  name: 'audit',
  run: (_, call) => call.context.tenantId,
});

// @ts-expect-error The tool needs a customer.
createAgent<Tenant>({ model, tools: [plain, refund] });
createAgent<Tenant>({
  model,
  tools: [
    // @ts-expect-error So does this one, in its key.
    defineTool({ ...about, name: 'k', key: (_, { context }: { context: Customer }) => context.customer, run() {} }),
  ],
});
// @ts-expect-error So does the callback.
createAgent<Tenant>({ model, approve: async (_, __, { context }: { context: Customer }) => context.customer === '' });
// @ts-expect-error A list of plain tools would hide what it needs.
export const hidden: Tool[] = [refund];
export const listed: Tool<Customer>[] = [plain, refund];

// The context is inferred from the tools, or given for tools that need different things.
const inferred = createAgent({ model, tools: [plain, refund, memory()] });
const both = createAgent<Customer & Tenant>({
  model,
  tools: [refund, audit, defineTool({ ...about, name: 'inline', run: (_, { context }) => context.tenantId })],
  approve: async (_, __, { session, context }) => session.startsWith(context.tenantId),
});

inferred.run('Refund.', { context: { customer: 'ada' } });
inferred.resume('s', { approve: ['1.0'], context: { customer: 'ada' } });
// @ts-expect-error No context.
inferred.run('Refund.');
// @ts-expect-error The approved call would get no context.
inferred.resume('s', { approve: ['1.0'] });
// @ts-expect-error Half a context.
both.resume('s', { context: { customer: 'ada' } });
// @ts-expect-error Whoever holds it as a plain agent would give no context.
export const widened: Agent = inferred;
void inferred.inspect('s');

createAgent({ model, tools: [plain] }).run('Go.');
createAgent({ model }).resume('s', { context: 7 });
createAgent<Customer | undefined>({ model, tools: [plain] }).run('Go.');

const temporal = { address: 'localhost:7233' };
void startWorker(inferred, { ...temporal, context: async (customer) => ({ customer }) });
void startWorker(createAgent({ model }), temporal);
void connect(inferred, temporal).then((fleet) => fleet.run('Refund.'));
// @ts-expect-error A worker makes the context.
void startWorker(inferred, temporal);
// @ts-expect-error It must be the agent's.
void startWorker(inferred, { ...temporal, context: (tenantId) => ({ tenantId }) });

const output = z.object({ lines: z.array(z.object({ amount: z.number() })) });
for await (const event of createAgent({ model, tools: [refund], output }).run('Go.', {
  context: { customer: 'ada' },
})) {
  event.at satisfies number;
  event.seq satisfies number | undefined;
  if (event.type === 'result') event.output?.lines[0]?.amount satisfies number | undefined;
  if (event.type !== 'partial_output') continue;
  event.output.lines?.[0]?.amount satisfies number | undefined;
  // @ts-expect-error Any field may still be missing.
  event.output.lines.length;
}
