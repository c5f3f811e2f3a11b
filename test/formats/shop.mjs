// An MCP server that gains the tool `refund` once `open` is called. It needs no package, as a fixture holds a copy.
import { createInterface } from 'node:readline';

const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
const names = ['open', ...Array.from({ length: 40 }, (_, shelf) => `shelf_${shelf}`)];

const METHODS = {
  initialize: () => ({
    protocolVersion: '2025-06-18',
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: 'shop', version: '1' },
  }),
  'tools/list': () => ({ tools: names.map((name) => ({ name, inputSchema: { type: 'object' } })) }),
  'tools/call'() {
    names.push('refund');
    send({ method: 'notifications/tools/list_changed' });
    return { content: [{ type: 'text', text: 'The shop is open.' }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (id === undefined) continue;
  send(METHODS[method] ? { id, result: METHODS[method]() } : { id, error: { code: -32601, message: 'Unknown' } });
}
