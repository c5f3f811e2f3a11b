// biome-ignore-all lint/suspicious/noTemplateCurlyInString: that is how the settings of a server name a variable
import { expect, test } from 'vitest';
import { RUN, world } from '../cli/world.ts';
import { KEY, until } from '../support/cli.ts';
import { call, type Received } from '../support/provider.ts';
import { everything, everythingOverHttp, filesystem, mcpJson, storedIn } from './support.ts';

const TOKEN = 'ghp-a-secret-of-the-server';

test('server-filesystem reads unasked, writes once approved, and its changes can be undone', async () => {
  const belay = await world(
    [
      call('mcp__files__read_text_file', { path: 'a.txt' }),
      call('mcp__files__write_file', { path: 'a.txt', content: 'beta\n' }),
      'Done.',
    ],
    { 'a.txt': 'alpha\n', ...mcpJson({ files: filesystem }) },
  );
  const paused = await belay.task('--trust', '--json');
  expect(paused.json().at(-1)).toMatchObject({ outcome: 'paused', reason: 'approval' });
  expect(belay.requests[1]?.lastResult).toContain('alpha');
  expect(belay.read('a.txt')).toBe('alpha\n');

  expect((await belay.run('resume', 's1', '--approve')).code).toBe(0);
  expect(belay.read('a.txt')).toBe('beta\n');
  await belay.run('undo', 's1', '--yes');
  expect(belay.read('a.txt')).toBe('alpha\n');
});

test("server-everything's images reach the model, and neither its secrets nor provider keys reach anything", async () => {
  const env = { LITERAL_TOKEN: TOKEN, FROM_OUTSIDE: '${OUTSIDE_SECRET}', REGION: '${REGION:-north}' };
  const belay = await world(
    [call('mcp__all__get-tiny-image'), call('mcp__all__get-env'), call('mcp__all__get-sum', { a: 1 }), 'Done.'],
    mcpJson({ all: { ...everything, env } }),
  );
  const job = await belay.start([...RUN, '--trust'], { env: { OUTSIDE_SECRET: 'a secret from outside' } }).done;
  expect(job.code).toBe(0);
  expect(belay.requests[1]?.images).toBe(1);
  const seen = JSON.parse(belay.requests[2]?.lastResult ?? '');
  expect(seen).toMatchObject({ LITERAL_TOKEN: '[redacted key]', FROM_OUTSIDE: '[redacted key]', REGION: 'north' });
  expect(Object.keys(seen).filter((name) => name.endsWith('_API_KEY'))).toEqual([]);
  expect(belay.requests[3]?.lastResult).toContain('missing: b');

  const stored = storedIn(belay.home);
  expect(stored).toContain('mcp__all__get-env');
  for (const secret of [TOKEN, 'a secret from outside', KEY]) expect(stored + job.stderr).not.toContain(secret);
});

test.each(['streamableHttp', 'sse'] as const)('server-everything answers over %s, with its headers', async (mode) => {
  const { url, job } = await everythingOverHttp(mode);
  const web = { type: mode, url, headers: { Authorization: `Bearer ${TOKEN}` } };
  const belay = await world([call('mcp__web__get-sum', { a: 2, b: 3 }), 'Done.'], mcpJson({ web }));
  expect((await belay.task('--trust')).code).toBe(0);
  expect(belay.requests[1]?.lastResult).toContain('is 5');
  expect(job.stdout).toContain(`POST authorized by Bearer ${TOKEN}`);
  expect(storedIn(belay.home)).not.toContain(TOKEN);
});

test('an HTTP server killed in mid-call fails that call, gets no other while it is away, and is found again', async () => {
  const first = await everythingOverHttp('streamableHttp');
  const sum = (b: number) => call('mcp__web__get-sum', { a: 1, b });
  const belay = await world(
    [
      call('mcp__web__trigger-long-running-operation', { duration: 600, steps: 2 }),
      sum(1),
      async ({ lastResult }: Received) => {
        await everythingOverHttp('streamableHttp', first.port);
        expect(lastResult).toMatch(/was not sent.*can't be reached/);
        // The next probe is due a second after the last.
        return call('wait', { seconds: 1.1 });
      },
      sum(2),
      'Done.',
    ],
    mcpJson({ web: { url: first.url } }),
  );
  const run = belay.start([...RUN, '--trust']);
  // One to ask for the newest revision, two for the greeting, three for the lists.
  await until('the call to arrive', () => first.job.stdout.match(/^POST/gm)?.length === 7);
  await first.job.kill();
  expect((await run.done).code).toBe(0);
  expect(belay.requests[1]?.lastResult).toContain('The MCP server "web" broke off');
  expect(belay.requests[4]?.lastResult).toContain('is 3');
});

test('a call to an HTTP server that has forgotten the session is sent again in a new one', async () => {
  const first = await everythingOverHttp('streamableHttp');
  const restart = async () => {
    await first.job.kill();
    await everythingOverHttp('streamableHttp', first.port);
    return call('mcp__web__toggle-simulated-logging');
  };
  const belay = await world([restart, 'Done.'], mcpJson({ web: { url: first.url } }));
  expect((await belay.task('--trust', '--yes')).code).toBe(0);
  expect(belay.requests[1]?.lastResult).toContain('Started simulated');
});

test('server-everything on stdio, killed in mid-call, is started again with its tools', async () => {
  const preload = `data:text/javascript,${encodeURIComponent(`
    import { writeFileSync } from 'node:fs';
    const { emit } = process.stdin;
    process.stdin.emit = function (event, data) {
      if (String(data).includes('tools/call')) writeFileSync('called', String(process.pid));
      return emit.apply(this, arguments);
    };`)}`;
  const belay = await world(
    [
      call('mcp__all__trigger-long-running-operation', { duration: 600, steps: 2 }),
      call('mcp__all__echo', { message: 'again' }),
      'Done.',
    ],
    mcpJson({ all: { ...everything, args: ['--import', preload, ...everything.args] } }),
  );
  const run = belay.start([...RUN, '--trust']);
  await until('the call to arrive', () => belay.read('called'));
  process.kill(Number(belay.read('called')), 'SIGKILL');
  expect((await run.done).code).toBe(0);
  expect(belay.requests[1]?.lastResult).toContain('The MCP server "all" exited');
  expect(belay.requests[2]?.lastResult).toContain('Echo: again');
});
