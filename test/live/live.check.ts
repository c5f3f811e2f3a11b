// `belay run` against a real model server. The checks judge Belay, and print what the model made of its task.
import { describe, expect, test } from 'vitest';
import { cli, type Job, until } from '../support/cli.ts';
import { recorder } from './recorder.ts';
import { anyServer, COMMAND, MODEL, ownServer } from './server.ts';

const WIRES = [
  { provider: 'anthropic', route: '/v1/messages' },
  { provider: 'openai', route: '/v1/chat/completions' },
];
const NO_COMMAND = 'set BELAY_LIVE_COMMAND to a command that starts llama-server';
const FORCES_CALL = process.env.BELAY_LIVE_FORCE_CALL === '1';
const SMALL_WINDOW = 1024;

/** A CPU reads a short prompt sooner, and a small model chooses better among few tools. */
const ALL_BUT_READ = 'write edit move delete glob grep shell git process fetch tool_batch wait ask_user give_up agent'
  .concat(' agent_send agent_stop agent_status agent_list memory_* skill capabilities')
  .split(' ');

const eventsOf = (job: Job, type: string) => job.json().filter((event) => event.type === type);

function resultOf(job: Job) {
  const [result] = eventsOf(job, 'result');
  expect(result, job.stderr).toBeDefined();
  const repairs = eventsOf(job, 'recovery').map(({ category, strategy }) => `${category}: ${strategy}`);
  console.log(JSON.stringify({ steps: result.steps, repairs, answer: result.text, message: result.message }));
  return result;
}

describe.each(WIRES)('over $route', ({ provider, route }) => {
  function belayAt(url: string, denied: string[], files = {}) {
    const { start } = cli({ files });
    const flags = ['--json', '--session=live', '--max-steps=2', `--model=${provider}/${MODEL}`, `--base-url=${url}/v1`];
    return (task: string) => start(['run', ...flags, ...denied.map((tool) => `--deny-tool=${tool}`), task]);
  }

  test('a call that the model makes runs, and its result goes back', async () => {
    const { url, exchanges } = await recorder(await anyServer(), { forcesCall: FORCES_CALL });
    const run = belayAt(url, ALL_BUT_READ, { 'notes.txt': 'The door code is 4817.\n' });
    const job = await run('Call the read tool with the path notes.txt, then tell me the door code in it.').done;

    // A weak model may call again instead of answering.
    const { outcome, reason, steps } = resultOf(job);
    expect(`${job.code} ${outcome} ${reason}`).toMatch(/^(0 completed null|3 paused step_limit)$/);
    expect(steps).toBe(2);
    expect(eventsOf(job, 'tool_end')).toContainEqual(
      expect.objectContaining({ tool: 'read', status: 'ok', text: expect.stringContaining('4817') }),
    );
    expect(exchanges[0].body).not.toContain('code is 4817');
    expect(exchanges.at(-1)).toMatchObject({ path: route, status: 200, body: expect.stringContaining('code is 4817') });
    for (const { usage } of eventsOf(job, 'step_end')) {
      expect(usage.inputTokens).toBeGreaterThan(200);
      expect(usage.outputTokens).toBeGreaterThan(0);
    }
  });

  test('a conversation that overflows the window is compacted, and the run goes on', async ({ skip }) => {
    skip(!COMMAND, NO_COMMAND);
    const { url, exchanges } = await recorder((await ownServer(SMALL_WINDOW)).url);
    const run = belayAt(url, [...ALL_BUT_READ, 'read']);
    // Either task fits the window, and the two together don't. Belay isn't told its size.
    const padding = 'This line is only here to take up room in the window.\n'.repeat(28);
    const tasks = ['France', 'Italy'].map((land) => `${padding}\nWhat is the capital of ${land}? Answer in one word.`);
    expect(resultOf(await run(tasks[0]).done)).toMatchObject({ outcome: 'completed' });
    expect(exchanges.filter(({ status }) => status !== 200)).toEqual([]);
    const job = await run(tasks[1]).done;

    expect(resultOf(job)).toMatchObject({ outcome: 'completed' });
    expect(eventsOf(job, 'recovery')).toContainEqual(
      expect.objectContaining({ category: 'context_overflow', strategy: 'compress_context' }),
    );
    expect(eventsOf(job, 'compaction')).not.toEqual([]);
    expect(eventsOf(job, 'warning')).toEqual([]);
    expect(exchanges.map(({ status }) => status)).toContain(400);
    expect(exchanges.at(-1)?.body).toContain(JSON.stringify(tasks[1]).slice(1, -1));
  });

  test('a reply cut off by a restart of the server is asked for again, and none of it is kept', async ({ skip }) => {
    skip(!COMMAND, NO_COMMAND);
    const server = await ownServer(SMALL_WINDOW);
    const job = belayAt(server.url, [...ALL_BUT_READ, 'read'])('Name the seven days of the week.');
    await until('the reply to begin', () => eventsOf(job, 'text_delta').length > 0 || job.code !== undefined, 600_000);
    await server.kill();
    await until('Belay to find the server gone', () => eventsOf(job, 'recovery').length > 1 || job.code !== undefined);
    await server.start();
    await job.done;

    const result = resultOf(job);
    expect(result).toMatchObject({ outcome: 'completed', steps: 1 });
    expect(eventsOf(job, 'recovery').slice(0, 2)).toMatchObject([
      { category: 'network', action: 'retry', message: expect.stringContaining('ended before it was complete') },
      { category: 'network', action: 'retry', message: expect.stringContaining('connection') },
    ]);
    const events = job.json();
    const lastAttempt = events.slice(events.findLastIndex(({ type }) => type === 'step_start'));
    const streamed = lastAttempt.flatMap(({ type, text }) => (type === 'text_delta' ? text : []));
    expect(result.text.trim()).toBe(streamed.join('').trim());
  });
});
