// An MCP server on stdio that misbehaves to order. It logs each start and call to odd.log in its folder.
// While a file called `broken` is there it won't start, and odd-tools.json replaces its list of tools.
import { spawn } from 'node:child_process';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const log = (line) => appendFileSync('odd.log', `${line}\n`);
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
const say = (text) => ({ content: [{ type: 'text', text }] });

const earlier = existsSync('odd.log') ? readFileSync('odd.log', 'utf8').match(/^start (\d+)/)[1] : undefined;
log(`start ${process.pid}`);
if (process.argv.includes('--alone') && earlier && existsSync(`/proc/${earlier}/cwd`)) process.exit(1);
if (existsSync('broken')) {
  console.error(`Error: no database at /nowhere (token ${process.env.ODD_TOKEN})`);
  process.exit(1);
}
console.log('A banner that is not JSON');
if (process.argv.includes('--stubborn')) {
  process.on('SIGTERM', () => {});
  setInterval(() => {}, 1000);
  log(`child ${spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { stdio: 'ignore' }).pid}`);
}

const calls = {
  pay: () => say('paid'),
  look: (args) => say(`saw ${JSON.stringify(args)}`),
  set: () => say('set'),
  fail: () => ({ ...say('no such account'), isError: true }),
  hang: () => undefined,
  freeze: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  crash({ forGood }) {
    if (forGood) writeFileSync('broken', '');
    console.error('Fatal: out of cheese');
    process.exit(3);
  },
};
const hints = { look: { readOnlyHint: true }, set: { idempotentHint: true } };
const tools = existsSync('odd-tools.json')
  ? JSON.parse(readFileSync('odd-tools.json', 'utf8'))
  : Object.keys(calls).map((name) => ({ name, inputSchema: { type: 'object' }, annotations: hints[name] }));

const PAGE = 5;
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'odd', version: '1' },
  }),
  ping: () => ({}),
  'tools/list'({ cursor = 0 } = {}) {
    const end = Number(cursor) + PAGE;
    return { tools: tools.slice(cursor, end), nextCursor: end < tools.length ? String(end) : undefined };
  },
  'tools/call'({ name, arguments: args }) {
    log(`call ${name}`);
    return (calls[name] ?? (() => args?.result ?? say(`ran ${name}`)))(args);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (process.argv.includes(`--ignore=${method}`)) console.error(`stuck at ${method}`);
  else if (id !== undefined) {
    const result = methods[method](params);
    if (result) send({ id, result });
  }
}
