// A typed answer, from a run that pauses for a person's approval. The pause is on disk, so it may last a second or a
// week, and any process can end it.
//
//   npx tsx examples/approval.ts [PROVIDER/ID]
import { createAgent, defineTool } from 'belay-agent';
import { z } from 'zod';
import { modelOr, scratchFolder } from './support.ts';

const stock = { rope: 14, helmet: 2, chalk: 40 };

const checkStock = defineTool({
  name: 'check_stock',
  description: 'Count every item in the shop.',
  input: z.object({}),
  effect: 'read', // needs no approval
  run: () => stock,
});

const buy = defineTool({
  name: 'buy',
  description: 'Buy more of an item. This spends money.',
  input: z.object({ item: z.enum(['rope', 'helmet', 'chalk']), count: z.int().positive() }),
  run({ item, count }) {
    stock[item] += count;
    return { inStock: stock[item] };
  },
});

const model = modelOr([
  { calls: [{ tool: 'check_stock' }] },
  { calls: [{ tool: 'buy', args: { item: 'helmet', count: 8 } }] },
  'I bought eight helmets.', // doesn't fit `output`, so Belay sends it back
  '{"bought": [{"item": "helmet", "count": 8}]}',
]);

const agent = createAgent({
  model,
  home: scratchFolder(), // leave this out to keep sessions in ~/.belay
  tools: [checkStock, buy],
  output: z.object({ bought: z.array(z.object({ item: z.string(), count: z.int() })) }),
});

let result = await agent.run('Bring every item up to at least 10 in stock.').result;

while (result.request?.kind === 'approval') {
  const { calls = [] } = result.request;
  for (const call of calls) console.log(`Paused for approval: ${call.tool} ${call.summary}`);
  console.log(`Stock so far: ${JSON.stringify(stock)}`);
  // Here your program would ask someone. This one says yes. It names the calls, so that an answer that arrives
  // twice approves nothing new.
  result = await agent.resume(result.session, { approve: calls.map(({ id }) => id) }).result;
}

for (const { item, count } of result.output?.bought ?? []) console.log(`Bought: ${count} × ${item}`);
console.log(`${result.outcome}: ${result.message ?? JSON.stringify(stock)}`);
process.exitCode = result.outcome === 'completed' ? 0 : 1;
