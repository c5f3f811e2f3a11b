// Starts service.ts, and plays its customer, its staff and its payment provider. The service is killed in the middle of
// the refund.
//
//   npx tsx examples/service-demo.ts [PROVIDER/ID]
import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { DefaultChatTransport, isToolUIPart, readUIMessageStream, type UIMessage, type UIMessageChunk } from 'ai';
import { type SentSpan, scratchFolder } from './support.ts';

let service!: ChildProcess;
const spans = new Map<string, SentSpan>();

// The payment provider pays once per key. The service dies before it hears of the first payment.
const paid = new Set<unknown>();
const payments = createServer(({ headers }, response) => {
  if (paid.size === 0) service.kill('SIGKILL');
  else response.end();
  paid.add(headers['idempotency-key']);
});
await once(payments.listen(0, '127.0.0.1'), 'listening');

const settings = {
  DATA_DIR: scratchFolder(),
  PAYMENTS_URL: `http://127.0.0.1:${(payments.address() as AddressInfo).port}`,
  STAFF_TOKEN: randomUUID(),
};

function startService(): Promise<string> {
  service = fork(new URL('service.ts', import.meta.url), process.argv.slice(2), {
    env: { ...process.env, ...settings },
  });
  return new Promise((resolve, reject) => {
    service.on('exit', () => reject(new Error("The service didn't start.")));
    service.on('message', (message: { port: number } | SentSpan) => {
      if ('port' in message) resolve(`http://127.0.0.1:${message.port}`);
      else spans.set(message.spanId, message);
    });
  });
}

let url = await startService();
process.on('exit', () => service.kill());

// The customer's browser, with the transport that `useChat` uses.
const browser = () => new DefaultChatTransport({ api: `${url}/api/chat`, headers: { 'x-customer': 'c7' } });

async function show(stream: ReadableStream<UIMessageChunk> | null) {
  let parts: UIMessage['parts'] = [];
  if (stream)
    for await (const message of readUIMessageStream({ stream, terminateOnError: true })) ({ parts } = message);
  for (const part of parts) {
    if (part.type === 'text') console.log(`  ${part.text}`);
    else if (isToolUIPart(part)) console.log(`  [${part.type}: ${part.output ?? part.errorText ?? 'waiting'}]`);
  }
}

async function say(text: string) {
  console.log(`Customer: ${text}`);
  const messages: UIMessage[] = [{ id: randomUUID(), role: 'user', parts: [{ type: 'text', text }] }];
  const unused = { messageId: undefined, abortSignal: undefined };
  await show(await browser().sendMessages({ chatId: 'help', trigger: 'submit-message', messages, ...unused }));
}

function staff(path: string, body?: object) {
  const headers = { authorization: `Bearer ${settings.STAFF_TOKEN}` };
  return fetch(`${url}/staff/${path}`, { method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body) });
}

await say('Please refund order 17.');
await say('Any news?');

const [call] = (await (await staff('approvals')).json()) as { tool: string; args: unknown }[];
if (!call) throw new Error('The model asked for no refund.');
console.log(`Staff approve ${call.tool} ${JSON.stringify(call.args)}`);
const [[, signal]] = await Promise.all([
  once(service, 'exit'),
  staff('webhook', { ...call, approved: true }).catch(() => 'no answer'),
]);
console.log(`The service died of ${signal}, and starts again.`);
url = await startService();

console.log('Customer reloads the page.');
await show(await browser().reconnectToStream({ chatId: 'help' }));
console.log(`The webhook is delivered again: ${await (await staff('webhook', { ...call, approved: true })).text()}`);

service.kill();
await once(service, 'close');
payments.close();
console.log(`Payments: ${paid.size}. Traces: ${new Set([...spans.values()].map(({ traceId }) => traceId)).size}.`);
for (const { name, events } of spans.values()) console.log(`  ${[name, ...events].join(', ')}`);
