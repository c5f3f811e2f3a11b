// The demo's script, and the project that it works on. Each claim that the narrator makes comes with its evidence:
// files, processes, exit codes and what the model was sent.

import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError } from '../../core/errors.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import type { RunEvent } from '../../core/run-events.ts';
import { isAlive } from '../../system/identity.ts';
import type { Narrator } from './demo.ts';
import type { DemoReply, DemoRequest, ScriptedServer } from './model.ts';
import { BELAY_ARGS, type DemoProcess, type ScratchProject } from './scratch.ts';

const TASK = 'Fix the cart, then release';
const MODEL = 'openai/scripted';
const SESSION = 'demo';
const RELEASE = 'node release.js';

const BUGGY_LINE = '  return items.reduce((sum, item) => sum + item.price, 0);';
const UNPARSABLE_LINE = '  return items.reduce((sum, item) => sum + (item.price * item.count, 0);';
const FIXED_LINE = '  return items.reduce((sum, item) => sum + item.price * item.count, 0);';

/** One bug, one test that shows it, and one command that must not run twice. */
const PROJECT = {
  'package.json': '{ "type": "module" }\n',
  'cart.js': `export function total(items) {\n${BUGGY_LINE}\n}\n`,
  'cart.test.js': `import assert from 'node:assert';
import test from 'node:test';
import { total } from './cart.js';

test('three carabiners at 12 cost 36', () => {
  assert.equal(total([{ price: 12, count: 3 }]), 36);
});
`,
  'release.js': `import { appendFileSync } from 'node:fs';

appendFileSync('releases.log', \`Released by process \${process.pid}\\n\`);
setTimeout(() => {}, 60_000); // As slow as an upload.
`,
};

const read = (path: string): DemoReply => ({ tool: 'read', args: { path } });
const editTo = (line: string): DemoReply => ({
  tool: 'edit',
  args: { path: 'cart.js', old_string: BUGGY_LINE, new_string: line },
});

interface DemoContext {
  scratch: ScratchProject;
  model: ScriptedServer;
  narrator: Narrator;
  signal: AbortSignal;
}

export async function playStory(context: DemoContext): Promise<void> {
  const { scratch, model, narrator } = context;
  scratch.fill(PROJECT, {
    model: MODEL,
    baseUrl: await model.listen(),
    prices: { [MODEL]: { input: 0, output: 0 } },
    allow: [`shell:${RELEASE}`],
  });

  const before = await runTests(context);
  await narrator.claim(
    'A test fails: the cart forgets how many of each item it holds.',
    before.code === 1 && before.failed === 1,
  );

  const run = new DemoRun(context, ['run', TASK, '--verify', 'node --test', '--session', SESSION]);
  await run.showUntil('step_start');
  await rateLimit(context, run);
  await brokenEdit(context, run);
  await loop(context, run);
  await falseSuccess(context, run);
  const release = await kill(context, run);
  await resume(context, release);
}

async function rateLimit({ narrator }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('1/5 A rate limit.', 'The provider says to come back in a second.');
  await run.play({ retryAfterSeconds: 1 });
  const { afterMs } = await run.request();
  await run.play(read('cart.js'));
  await narrator.claim(
    'Belay waited, asked again, and went on.',
    afterMs >= 990 && run.eventsOf('tool_end')[0]?.status === 'ok',
  );
}

async function brokenEdit({ narrator, scratch }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('2/5 A broken file.', "The model's edit leaves a bracket open.");
  await run.play(editTo(UNPARSABLE_LINE));
  const [damage] = run.eventsOf('damage');
  const { body } = await run.request();
  await narrator.claim(
    'Belay put the file back, byte for byte, and told the model.',
    damage?.rollback === 'reverted' && scratch.read('cart.js') === PROJECT['cart.js'] && /rolled back/i.test(body),
  );
}

async function loop({ narrator }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('3/5 A loop.', 'The model reads the same file again and again.');
  for (let time = 0; time < 3; time++) await run.play(read('cart.test.js'));
  const statuses = run.eventsOf('tool_end').map(({ status }) => status);
  await narrator.claim('Belay refused the third time.', statuses.slice(-3).join() === 'ok,ok,refused');
}

async function falseSuccess({ narrator, scratch }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('4/5 A false success.', 'The model says that it has finished.');
  await run.play({ answer: 'All done!' });
  const { body } = await run.request();
  await narrator.claim(
    'Belay ran the test first, and sent the failure back to the model.',
    run.eventsOf('stop_blocked')[0]?.by === 'verify' && body.includes('12 == 36'),
  );
  await run.play(editTo(FIXED_LINE));
  await narrator.claim('This edit breaks nothing, so it stays.', scratch.read('cart.js').includes(FIXED_LINE));
}

/** Kills Belay in mid-command, and returns the process of that command. */
async function kill({ narrator, scratch }: DemoContext, run: DemoRun): Promise<ProcessIdentity | undefined> {
  await narrator.announce('5/5 A crash.', 'We kill Belay in a command that must not run twice.');
  await run.play({ tool: 'shell', args: { command: RELEASE } }, 'tool_start');
  const pid = await narrator.withSpinner(async () => {
    while (!scratch.read('releases.log').endsWith('\n')) await sleep(20, null, { signal: run.signal });
    await narrator.pause(1000);
    return Number(/\d+/.exec(scratch.read('releases.log')));
  });
  const release = scratch.adopt(pid);
  narrator.output(`… shell ${RELEASE}`);
  narrator.command(`kill -9 ${run.job.child.pid}`);
  const wasKilled = run.job.child.kill('SIGKILL') && (await run.job.done).code === null;
  await narrator.pause(700);

  narrator.command(`belay inspect ${SESSION}`);
  const { stdout, stderr } = await scratch.node([...BELAY_ARGS, 'inspect', SESSION]).done;
  narrator.output(stdout + stderr);
  narrator.print('');
  await narrator.claim(
    'Belay is dead, but its journal knows which command was cut off.',
    wasKilled && release !== undefined && /in doubt.*\n.*node release\.js/.test(stdout),
  );
  await narrator.pause(1500);
  return release;
}

async function resume(context: DemoContext, release: ProcessIdentity | undefined): Promise<void> {
  const { narrator, scratch } = context;
  const run = new DemoRun(context, ['resume', SESSION]);
  await run.showUntil('step_start');
  const { body } = await run.request();
  await run.play(read('releases.log'));
  await run.play({ answer: 'Fixed. The log shows the release, so I did not repeat it.' }, 'result');
  const { code } = await run.job.done;
  await narrator.claim(
    'The run went on where it stopped, and completed. The release ran once.',
    body.includes('All done!') &&
      code === 0 &&
      release !== undefined &&
      !isAlive(release) &&
      scratch.read('releases.log') === `Released by process ${release.pid}\n`,
  );

  const after = await runTests(context);
  await narrator.claim(
    'The test passes, and nobody touched it.',
    after.code === 0 && after.passed === 1 && scratch.read('cart.test.js') === PROJECT['cart.test.js'],
  );
}

/** Runs the project's test directly, so that the demo doesn't rely on Belay's own report. */
async function runTests({
  narrator,
  scratch,
}: DemoContext): Promise<{ code: number | null; passed: number; failed: number }> {
  narrator.command('node --test');
  const { code, stdout } = await scratch.node(['--test', '--test-reporter=tap']).done;
  const results = stdout.match(/^(not )?ok .*/gm) ?? [];
  narrator.output(results.join('\n'), code === 0 ? 'green' : 'red');
  const passed = results.filter((result) => result.startsWith('ok')).length;
  return { code, passed, failed: results.length - passed };
}

type EventType = RunEvent['type'];

/** One `belay run` or `belay resume`, as a child process that is led through its steps one reply at a time. */
class DemoRun {
  readonly job: DemoProcess;
  /** Aborts with the demo, or when the child ends, so that nothing waits for a dead process. */
  readonly signal: AbortSignal;
  readonly #context: DemoContext;
  readonly #lines: AsyncIterator<string>;
  readonly #events: RunEvent[] = [];

  constructor(context: DemoContext, args: string[]) {
    this.#context = context;
    context.narrator.command(['belay', ...args.map((word) => (word.includes(' ') ? `"${word}"` : word))].join(' '));
    this.job = context.scratch.node([...BELAY_ARGS, ...args, '--json']);
    const exited = new AbortController();
    this.job.done.then(({ stderr }) => exited.abort(endedEarly(stderr)));
    this.signal = AbortSignal.any([context.signal, exited.signal]);
    this.#lines = createInterface({ input: this.job.child.stdout, signal: context.signal })[Symbol.asyncIterator]();
  }

  /** What Belay sends the model next. */
  request(): Promise<DemoRequest> {
    return this.#context.model.request(this.signal);
  }

  /** Has the model reply, and shows what Belay does about it. */
  async play(reply: DemoReply, until: EventType = 'step_start'): Promise<void> {
    await this.#context.model.reply(reply, this.signal);
    await this.showUntil(until);
  }

  showUntil(type: EventType): Promise<void> {
    const { narrator, signal } = this.#context;
    return narrator.withSpinner(async () => {
      for (let line = await this.#lines.next(); !line.done; line = await this.#lines.next()) {
        const event: RunEvent = JSON.parse(line.value);
        this.#events.push(event);
        narrator.show(event);
        if (event.type === type) return;
      }
      signal.throwIfAborted();
      throw endedEarly((await this.job.done).stderr);
    });
  }

  /** The events of a type that have been shown so far. */
  eventsOf<Wanted extends EventType>(type: Wanted): Extract<RunEvent, { type: Wanted }>[] {
    return this.#events.filter((event): event is Extract<RunEvent, { type: Wanted }> => event.type === type);
  }
}

function endedEarly(stderr: string): BelayError {
  return new BelayError('refused', `The demo's run ended before its script did.\n${stderr}`.trim());
}
