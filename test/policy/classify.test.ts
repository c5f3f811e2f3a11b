import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BelayError, ToolError } from '../../src/core/errors.ts';
import { ProviderError, type ProviderFault } from '../../src/core/ports/model.ts';
import type { Effect } from '../../src/core/ports/tool.ts';
import { classifyFailure } from '../../src/policy/recovery/classify.ts';
import type { FailureRule } from '../../src/policy/recovery/rules.ts';
import { ERRORS } from './errors.ts';

const nowMs = Date.parse('2027-01-01T00:00:00Z');
const fromModel = { source: 'model', attempt: 1, nowMs } as const;

function response(status: number, body: unknown, headers: ProviderFault['headers'] = {}, rules: FailureRule[] = []) {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  return classifyFailure(
    new ProviderError(`HTTP ${status}`, { kind: 'response', status, headers, body: text }),
    fromModel,
    rules,
  );
}

const fromTool = (error: unknown, effect: Effect = 'once') =>
  classifyFailure(error, { source: 'tool', attempt: 1, nowMs, tool: 'pay', effect });
const withCode = (code: string) => Object.assign(new Error(`${code}: failed`), { code });

describe.each(Object.entries(ERRORS))('%s', (category, cases) => {
  test.each(cases)('is what %s means by this %i (%#)', (_provider, status, body, details = {}) => {
    const failure = response(status, body);
    expect(failure.category).toBe(category);
    for (const [name, value] of Object.entries(details))
      expect(failure[name as keyof typeof failure], name).toBe(value);
  });

  test('is still that when a gateway quotes it inside a stream', () => {
    for (const [provider, status, body] of cases.filter(([, status]) => status !== 200)) {
      const raw = typeof body === 'string' ? body : JSON.stringify(body);
      const quoted = [{ error: { message: 'Provider returned error', code: status, metadata: { raw } } }];
      expect(response(200, quoted).category, `${provider}: ${raw}`).toBe(category);
    }
  });
});

describe("a provider's failure", () => {
  test('is a frozen value with no empty fields', () => {
    const error = new ProviderError('HTTP 401', { kind: 'response', status: 401, body: '{"error":"Who are\\nyou?"}' });
    const failure = classifyFailure(error, { ...fromModel, attempt: 3, provider: 'openai', model: 'openai/main' });
    expect(failure).toStrictEqual({
      source: 'model',
      category: 'auth',
      recoverability: 'needs_person',
      sideEffect: 'none',
      message: 'Who are you?',
      status: 401,
      attempt: 3,
      provider: 'openai',
      model: 'openai/main',
    });
    expect(Object.isFrozen(failure)).toBe(true);
  });

  test.each([
    ['network', 'network', 'transient'],
    ['stall', 'stall', 'transient'],
    ['garbled', 'server_error', 'transient'],
    ['empty', 'empty_reply', 'transient'],
    ['too_large', 'reply_too_large', 'fatal'],
  ] as const)('of the kind %s is %s and %s, whatever the reply said', (kind, category, recoverability) => {
    const error = new ProviderError('It went wrong.', { kind, status: 200, body: 'insufficient balance' });
    expect(classifyFailure(error, fromModel)).toMatchObject({ category, recoverability, message: 'It went wrong.' });
  });

  test('needs a person where a certificate is refused', () => {
    const cause = new TypeError('fetch failed', { cause: withCode('DEPTH_ZERO_SELF_SIGNED_CERT') });
    const failure = classifyFailure(new ProviderError('No connection.', { kind: 'network' }, { cause }), fromModel);
    expect(failure).toMatchObject({ category: 'network', recoverability: 'needs_person' });
  });

  test('is a bug of ours unless it is a ProviderError', () => {
    for (const error of [new TypeError('429 rate limit: fetch failed'), withCode('ECONNRESET'), 'overloaded', null]) {
      expect(classifyFailure(error, fromModel)).toMatchObject({
        source: 'system',
        category: 'internal',
        recoverability: 'fatal',
      });
    }
  });

  test("goes by the user's rules first, and by all the matchers of one", () => {
    const rules: FailureRule[] = [
      { category: 'overloaded', status: [400, 402], code: 'E42', message: 'warming UP' },
      { category: 'billing', message: /pay/g },
    ];
    const categoryOf = (status: number, code: string, message: string) =>
      response(status, { code, message }, {}, rules).category;
    expect(categoryOf(402, 'e42', 'Still warming up')).toBe('overloaded');
    expect(categoryOf(422, 'e42', 'Still warming up')).toBe('bad_request');
    expect(categoryOf(400, 'e421', 'Still warming up')).toBe('bad_request');
    expect(categoryOf(400, 'e42', 'Still cold')).toBe('bad_request');
    expect([categoryOf(500, '', 'pay'), categoryOf(500, '', 'pay')]).toEqual(['billing', 'billing']);
  });

  test('has a message of one short line that is safe on a terminal, whatever the body', () => {
    const bodies = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.json(),
      fc.string({ unit: 'binary', size: 'large' }).map((message) => JSON.stringify({ error: { message } })),
    );
    fc.assert(
      fc.property(fc.integer({ min: 200, max: 599 }), bodies, (status, body) => {
        expect(response(status, body).message).toMatch(/^[^\p{Cc}\p{Cs}]{0,500}$/u);
      }),
      { seed: 4, numRuns: 300 },
    );
    expect(response(400, { message: 'No\u001b[2J\r\nway' }).message).toBe('No[2J way');
  });

  test.each([
    'a',
    ' ',
    '1',
    '{',
    '[',
    '<title ',
    'image ',
    'model ',
    'not ',
    'tools ',
    'wait 1m',
    ", 'input': '\\",
    '{"error":',
  ])('is found in megabytes of %j', (piece) => {
    const flood = piece.repeat(3_000_000 / piece.length);
    for (const body of [flood, `<html>${flood}`, { error: { message: flood } }]) {
      expect(response(503, body).category).toBe('server_error');
    }
  });

  test('is found in JSON that nests without end', () => {
    expect(response(503, `${'{"error":'.repeat(50_000)}1${'}'.repeat(50_000)}`).category).toBe('server_error');
  });
});

describe('a stated delay', () => {
  test.each([
    [{ 'retry-after-ms': '20', 'retry-after': '1' }, 20],
    [{ 'retry-after-ms': 'soon', 'retry-after': '1.5' }, 1500],
    [{ 'retry-after': 'Fri, 01 Jan 2027 00:00:30 GMT' }, 30_000],
    [{ 'retry-after': 'Fri Jan  1 00:00:30 2027' }, 30_000],
    [{ 'retry-after': 'Thu, 31 Dec 2026 23:59:00 GMT' }, undefined],
    [{ 'retry-after': '-5' }, undefined],
    [{ 'retry-after': 'after 2030' }, undefined],
    [{ 'retry-after': '' }, undefined],
    [
      {
        'x-ratelimit-reset-tokens': '6m0s',
        'x-ratelimit-remaining-tokens': '900',
        'x-ratelimit-reset-requests': '2s',
        'x-ratelimit-remaining-requests': '0',
      },
      2000,
    ],
    [{ 'anthropic-ratelimit-tokens-reset': '2027-01-01T00:00:09Z', 'anthropic-ratelimit-tokens-remaining': '0' }, 9000],
    [{ 'x-ratelimit-reset': String(nowMs / 1000 + 12) }, 12_000],
  ])('in the headers %j is %s ms', (headers, ms) => {
    expect(response(429, '', headers).retryAfterMs).toBe(ms);
  });

  test.each([
    ['Please try again in 125ms.', 125],
    ['Try again in 1h2m3.5s', 3_723_500],
    ['Retry after 2 minutes and 5 seconds', 125_000],
    ['Your quota will reset after 3 days.', 259_200_000],
    ['Your limit will reset at 2027-01-01T08:01:00+08:00', 60_000],
    ['Your limit will reset at 2027-01-01 08:01:00', undefined],
    ['Try again in 3 more tries', undefined],
  ])('in the words %j is %s ms', (message, ms) => {
    expect(response(429, { error: { message } }).retryAfterMs).toBe(ms);
  });

  test('is read from a field, and gives way to a header', () => {
    const body = { error: { details: [{ retryDelay: '0.5s' }] } };
    expect([response(429, body).retryAfterMs, response(429, body, { 'retry-after': '3' }).retryAfterMs]).toEqual([
      500, 3000,
    ]);
  });

  test("is not the reset of a rate limit that the failure isn't about", () => {
    expect(response(500, '', { 'x-ratelimit-reset': '60' }).retryAfterMs).toBeUndefined();
  });
});

describe("a tool's failure", () => {
  async function listen(handler: RequestListener) {
    const server = createServer(handler).listen(0, '127.0.0.1');
    onTestFinished(() => {
      server.closeAllConnections();
      server.close();
    });
    await once(server, 'listening');
    return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  }

  test('had no effect where the tool refused or simply threw', () => {
    for (const error of [new ToolError('The command timed out.'), new Error('timeout must be positive'), 'no']) {
      expect(fromTool(error)).toMatchObject({
        source: 'tool',
        category: 'tool_error',
        sideEffect: 'none',
        tool: 'pay',
      });
    }
  });

  test('has an unknown effect where the connection was cut or timed out, unless the tool only reads', async () => {
    const cutting = await listen((request) => request.socket.destroy());
    const silent = await listen(() => {});
    const errors = [
      await fetch(cutting.url).catch((error) => new Error('Payment failed', { cause: error })),
      await fetch(silent.url, { signal: AbortSignal.timeout(20) }).catch((error) => error),
      await fetch(silent.url, { signal: AbortSignal.abort() }).catch((error) => error),
      new AggregateError([withCode('ECONNREFUSED'), withCode('ECONNRESET')]),
    ];
    for (const error of errors) {
      expect(fromTool(error)).toMatchObject({ category: 'tool_unreachable', sideEffect: 'unknown' });
      expect(fromTool(error, 'read')).toMatchObject({ category: 'tool_unreachable', sideEffect: 'none' });
    }
  });

  test('had no effect where it never got a connection, and names the root cause', async () => {
    const { server, url } = await listen(() => {});
    await once(server.close(), 'close');
    const refused = fromTool(await fetch(url).catch((error) => error));
    expect(refused).toMatchObject({ category: 'tool_unreachable', sideEffect: 'none', recoverability: 'transient' });
    expect(refused.message).toMatch(/^fetch failed: connect ECONNREFUSED/);
    expect(fromTool(new Error('No', { cause: withCode('ENOTFOUND') })).sideEffect).toBe('none');
  });

  test('may be its own cause', () => {
    const error = new Error('Round and round');
    error.cause = error;
    expect(fromTool(error).message).toBe('Round and round');
  });
});

test("a store's error or a full disk is about storage, and any other of the system's is a bug", () => {
  const origin = { source: 'system', attempt: 1, nowMs } as const;
  const errors = [new BelayError('store', 'No room.'), withCode('ENOSPC'), new RangeError('ENOSPC')];
  expect(errors.map((error) => classifyFailure(error, origin).category)).toEqual(['storage', 'storage', 'internal']);
  expect(fromTool(errors[0])).toMatchObject({ source: 'system', category: 'storage', sideEffect: 'unknown' });
});
