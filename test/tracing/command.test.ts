// Traces from the command line, to a collector on loopback.
import { readdirSync, readFileSync } from 'node:fs';
import { createServer as createHttp2Server } from 'node:http2';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { recordedModel } from '../../src/testing/index.ts';
import { readOtelSettings } from '../../src/tracing/variables.ts';
import { chatWorld } from '../cli/chat/terminal.ts';
import { hasTerminal } from '../cli/world.ts';
import { withAgent } from '../other-agents/support.ts';
import { world } from '../server/support.ts';
import { cli, until } from '../support/cli.ts';
import { detachedRuns } from '../support/detached.ts';
import { call, silence, startProvider } from '../support/provider.ts';
import { startCollector } from './collector.ts';

const RUN = ['run', 'A private task.', '--model', 'openai/main', '--session', 's', '--yes'];

/** The values of one length-delimited protobuf field, down a path of field numbers. */
function fieldsAt(bytes, [wanted, ...rest]) {
  let at = 0;
  const varint = () => {
    const byte = bytes[at++];
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const found = [];
  while (at < bytes.length) {
    const tag = varint();
    const size = tag % 8 === 1 ? 8 : varint();
    if (tag % 8 === 0) continue;
    if (tag >> 3 === wanted) found.push(bytes.subarray(at, at + size));
    at += size;
  }
  return rest.length ? found.flatMap((field) => fieldsAt(field, rest)) : found;
}
const spanNames = (bytes) => fieldsAt(bytes, [1, 2, 2, 5]).map(String);

test('one trace across kill -9 and a detached resume, with the spans that the dead process never sent', async () => {
  let isUp = false;
  const { url, taken, spans } = await startCollector(() => (isUp ? 200 : undefined));
  const provider = await startProvider([call('read', { path: 'private.txt' }), silence, 'A private answer.']);
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/otlp/`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Basic%20dXNlcjpwYXNzd29yZDEyMw==, x-team = 4f1c9a7be2d8403c',
    OTEL_SERVICE_NAME: 'shop',
    TRACEPARENT: `00-${'ab'.repeat(16)}-${'cd'.repeat(8)}-01`,
  };
  const belay = cli({ url: provider.url, env, files: { 'private.txt': 'dXNlcjpwYXNzd29yZDEyMw== 4f1c9a7be2d8403c' } });
  detachedRuns(belay.home);
  const job = belay.start(RUN);
  expect((await provider.request(1)).lastResult).toContain('[redacted key] [redacted key]');
  await job.kill();
  isUp = true;
  expect((await belay.start(['resume', 's', '--detach'], { env: { TRACEPARENT: undefined } }).done).code).toBe(0);
  await until('the run’s span', () => spans().some(({ name }) => name === 'invoke_agent belay'));

  const unique = [...new Map(spans().map((span) => [span.spanId, span])).values()];
  const root = unique.pop();
  expect(root).toMatchObject({ traceId: 'ab'.repeat(16), parentSpanId: 'cd'.repeat(8) });
  expect(root.events).toMatchObject([{ name: 'belay.resumed', attributes: [{ value: { stringValue: 'crash' } }] }]);
  expect(unique).toMatchObject(
    ['chat main', 'execute_tool read', 'chat main'].map((name) => ({
      name,
      traceId: root.traceId,
      parentSpanId: root.spanId,
    })),
  );
  expect(taken[0]).toMatchObject({
    path: '/otlp/v1/traces',
    headers: { authorization: 'Basic dXNlcjpwYXNzd29yZDEyMw==', 'x-team': '4f1c9a7be2d8403c' },
  });
  expect(JSON.parse(taken[0].body).resourceSpans[0].resource.attributes).toEqual([
    { key: 'service.name', value: { stringValue: 'shop' } },
  ]);
  expect(JSON.stringify(spans())).not.toContain('private');
});

test('a resume does not send again what the dead process delivered', async () => {
  const { url, spans } = await startCollector();
  const provider = await startProvider([call('read', { path: 'a.txt' }), silence, 'Done.']);
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const belay = cli({ url: provider.url, env, files: { 'a.txt': 'a' } });
  const job = belay.start(RUN);
  await provider.request(1);
  await until('both receipts', () => {
    const path = readdirSync(belay.home, { recursive: true }).find((name) => name.includes('delivered-spans'));
    return path && readFileSync(join(belay.home, path), 'utf8').split('\n').length > 2;
  });
  await job.kill();
  expect((await belay.run('resume', 's')).code).toBe(0);
  expect(spans().map(({ name }) => name)).toEqual([
    'chat main',
    'execute_tool read',
    'chat main',
    'invoke_agent belay',
  ]);
});

test('serve traces through a proxy, and its sampler keeps or drops whole traces', async () => {
  const proxy = await startCollector();
  const env = {
    HTTP_PROXY: proxy.url,
    OTEL_EXPORTER_OTLP_ENDPOINT: 'http://collector.test',
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_TRACES_SAMPLER: 'traceidratio',
    OTEL_TRACES_SAMPLER_ARG: '0.5',
  };
  const api = await (await world(() => 'Done.', { env })).serve();
  // With 30 traces, keeping all or none has odds of one in 500 million.
  await Promise.all(Array.from({ length: 30 }, async () => (await api.follow(await api.start('Go.'))).rest()));
  await api.job.kill('SIGTERM');
  const traces = [...new Set(proxy.spans().map(({ traceId }) => traceId))];
  const namesIn = (trace) => proxy.spans().flatMap(({ traceId, name }) => (traceId === trace ? name : []));
  expect(traces.map((trace) => namesIn(trace).sort())).toEqual(traces.map(() => ['chat main', 'invoke_agent belay']));
  expect(traces.length % 30).not.toBe(0);
  expect(proxy.taken[0].path).toBe('http://collector.test/v1/traces');
});

test.runIf(hasTerminal)('each task of a chat is a trace', async () => {
  const { url, spans } = await startCollector();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const chat = (await chatWorld(['First answer.', 'Second answer.'])).open(undefined, { env });
  await chat.send('One.', 'First answer.');
  await until('the first trace', () => spans().length === 2);
  await chat.send('Two.', 'Second answer.');
  await until('the second trace', () => spans().length === 4);
  await chat.leave();
  expect([spans().length, new Set(spans().map(({ traceId }) => traceId)).size]).toEqual([4, 2]);
});

test('protobuf is the default, gRPC works, and a collector that hangs or a bad variable only costs a warning', async () => {
  const provider = await startProvider(() => 'Done.');
  const run = async (url, env = {}) => {
    const job = await cli({ url: provider.url, env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, ...env } }).run(...RUN);
    expect([job.code, job.stdout.trim()]).toEqual([0, 'Done.']);
    return job.stderr;
  };
  const [http, grpc, hanging, unused] = await Promise.all([
    startCollector(),
    startCollector(undefined, createHttp2Server),
    startCollector(() => undefined),
    startCollector(),
  ]);
  await run(http.url, {
    OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'True',
  });
  await run(grpc.url, { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' });
  const [hung, mistaken] = await Promise.all([
    // If the exit waited for this request, the test would time out.
    run(hanging.url, { OTEL_EXPORTER_OTLP_TIMEOUT: '600000' }),
    run(unused.url, { OTEL_EXPORTER_OTLP_HEADERS: 'Authorization: Bearer abc' }),
    run(unused.url, { OTEL_SDK_DISABLED: 'TRUE' }),
  ]);

  const bodies = http.taken.map(({ body }) => gunzipSync(body));
  expect(bodies.flatMap(spanNames).sort()).toEqual(['chat main', 'invoke_agent belay']);
  expect(bodies.join()).toContain('A private task.');
  expect(grpc.taken[0].path).toBe('/opentelemetry.proto.collector.trace.v1.TraceService/Export');
  expect(grpc.taken.flatMap(({ body }) => spanNames(body.subarray(5))).sort()).toEqual([
    'chat main',
    'invoke_agent belay',
  ]);
  expect(hung).toContain(`Spans could not be sent to ${hanging.url}`);
  expect(mistaken).toContain('OTEL_EXPORTER_OTLP_HEADERS must be a list like name=value');
  expect(unused.taken).toEqual([]);
});

test('another agent’s turn is one request that spans its calls, and can’t be replayed', async () => {
  const { url, spans } = await startCollector();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const belay = withAgent({ turns: [[{ run: 'echo private' }, { say: 'A private answer.' }]] }, { env });
  expect((await belay.begin().done).code).toBe(0);
  const [tool, chat] = spans();
  expect(spans().map(({ name }) => name)).toEqual(['execute_tool shell', 'chat agent', 'invoke_agent belay']);
  expect(BigInt(chat.startTimeUnixNano)).toBeLessThanOrEqual(BigInt(tool.startTimeUnixNano));
  expect(JSON.stringify(spans())).not.toMatch(/private|agent\.mjs|gen_ai\.usage/);
  await expect(recordedModel('s', { home: belay.home })).rejects.toThrow('Another agent worked in session s');
});

test.each([
  ['ENDPOINT', 'localhost:4318', 'http://localhost:4318/v1/traces'],
  ['ENDPOINT', ' "https://otel.example/v1/traces"\r', 'https://otel.example/v1/traces'],
  ['ENDPOINT', 'otel.example:443', 'https://otel.example/v1/traces'],
  ['ENDPOINT', 'http://user:pass@[::1]:4318?a=b', 'http://[::1]:4318/v1/traces?a=b'],
  ['ENDPOINT', 'collector:4317', 'http://collector:4317/opentelemetry.proto.collector.trace.v1.TraceService/Export'],
  ['TRACES_ENDPOINT', 'https://otel.example/ingest', 'https://otel.example/ingest'],
  ['TRACES_ENDPOINT', 'http://localhost:4318', 'http://localhost:4318/v1/traces'],
])('%s=%j', (name, value, url) => {
  expect(readOtelSettings({ [`OTEL_EXPORTER_OTLP_${name}`]: value }).endpoint.url.href).toBe(url);
});
