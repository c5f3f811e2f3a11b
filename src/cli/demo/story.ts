// The demo's script. Each claim comes with the evidence for it: files, processes, exit codes and what the model was sent.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProcessIdentity } from '../../core/ports/processes.ts';
import { isAlive } from '../../system/identity.ts';
import type { DemoReply } from './model.ts';
import { BUGGY_LINE, FIXED_LINE, PROJECT, UNPARSABLE_LINE } from './project.ts';
import { BELAY } from './scratch.ts';
import { type DemoContext, DemoRun } from './take.ts';

const TASK = 'Fix the cart, then release';
const MODEL = 'openai/scripted';
const SESSION = 'demo';
const RELEASE = 'node release.js';

const read = (path: string): DemoReply => ({ tool: 'read', args: { path } });
const editTo = (line: string): DemoReply => ({
  tool: 'edit',
  args: { path: 'cart.js', old_string: BUGGY_LINE, new_string: line },
});

export async function playStory(stage: DemoContext): Promise<void> {
  const { scratch, model, narrator } = stage;
  scratch.fill(PROJECT, {
    model: MODEL,
    baseUrl: await model.listen(),
    prices: { [MODEL]: { input: 0, output: 0 } },
    allow: [`shell:${RELEASE}`],
  });

  const before = await runTests(stage);
  await narrator.claim(
    'A test fails: the cart forgets how many of each item it holds.',
    before.code === 1 && before.failed === 1,
  );

  const run = new DemoRun(stage, ['run', TASK, '--verify', 'node --test', '--session', SESSION]);
  await run.showUntil('step_start');
  await rateLimit(stage, run);
  await brokenEdit(stage, run);
  await loop(stage, run);
  await falseSuccess(stage, run);
  const release = await kill(stage, run);
  await resume(stage, release);
}

async function rateLimit({ narrator }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('1/5 A rate limit.', 'The provider says to come back in a second.');
  await run.play({ retryAfterSeconds: 1 });
  const { afterMs } = await run.request();
  await run.play(read('cart.js'));
  await narrator.claim(
    'Belay waited, asked again, and went on.',
    afterMs >= 990 && run.saw('tool_end')[0]?.status === 'ok',
  );
}

async function brokenEdit({ narrator, scratch }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('2/5 A broken file.', "The model's edit leaves a bracket open.");
  await run.play(editTo(UNPARSABLE_LINE));
  const [damage] = run.saw('damage');
  const { body } = await run.request();
  await narrator.claim(
    'Belay put the file back, byte for byte, and told the model.',
    damage?.rollback === 'reverted' && scratch.read('cart.js') === PROJECT['cart.js'] && /rolled back/i.test(body),
  );
}

async function loop({ narrator }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('3/5 A loop.', 'The model reads the same file again and again.');
  for (let time = 0; time < 3; time++) await run.play(read('cart.test.js'));
  const statuses = run.saw('tool_end').map(({ status }) => status);
  await narrator.claim('Belay refused the third time.', statuses.slice(-3).join() === 'ok,ok,refused');
}

async function falseSuccess({ narrator, scratch }: DemoContext, run: DemoRun): Promise<void> {
  await narrator.announce('4/5 A false success.', 'The model says that it has finished.');
  await run.play({ answer: 'All done!' });
  const { body } = await run.request();
  await narrator.claim(
    'Belay ran the test first, and sent the failure back to the model.',
    run.saw('stop_blocked')[0]?.by === 'verify' && body.includes('12 == 36'),
  );
  await run.play(editTo(FIXED_LINE));
  await narrator.claim('This edit breaks nothing, so it stays.', scratch.read('cart.js').includes(FIXED_LINE));
}

/** Gives the process of the command that was cut off. */
async function kill({ narrator, scratch }: DemoContext, run: DemoRun): Promise<ProcessIdentity | undefined> {
  await narrator.announce('5/5 A crash.', 'We kill Belay in a command that must not run twice.');
  await run.play({ tool: 'shell', args: { command: RELEASE } }, 'tool_start');
  const pid = await narrator.spinning(async () => {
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
  const { stdout, stderr } = await scratch.node([...BELAY, 'inspect', SESSION]).done;
  narrator.output(stdout + stderr);
  narrator.print('');
  await narrator.claim(
    'Belay is dead, but its journal knows which command was cut off.',
    wasKilled && release !== undefined && /in doubt.*\n.*node release\.js/.test(stdout),
  );
  await narrator.pause(1500);
  return release;
}

async function resume(stage: DemoContext, release: ProcessIdentity | undefined): Promise<void> {
  const { narrator, scratch } = stage;
  const run = new DemoRun(stage, ['resume', SESSION]);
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

  const after = await runTests(stage);
  await narrator.claim(
    'The test passes, and nobody touched it.',
    after.code === 0 && after.passed === 1 && scratch.read('cart.test.js') === PROJECT['cart.test.js'],
  );
}

/** The demo's own look at the project, apart from Belay's. */
async function runTests({
  narrator,
  scratch,
}: DemoContext): Promise<{ code: number | null; passed: number; failed: number }> {
  narrator.command('node --test');
  const { code, stdout } = await scratch.node(['--test', '--test-reporter=tap']).done;
  const verdicts = stdout.match(/^(not )?ok .*/gm) ?? [];
  narrator.output(verdicts.join('\n'), code === 0 ? 'green' : 'red');
  const passed = verdicts.filter((verdict) => verdict.startsWith('ok')).length;
  return { code, passed, failed: verdicts.length - passed };
}
