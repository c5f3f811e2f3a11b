import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { until } from '../../support/cli.ts';
import { call, type Received, silence } from '../../support/provider.ts';
import { hasTerminal, RUN, shell, write } from '../world.ts';
import { CTRL_C, chatWorld, ENTER, ESC, gate } from './terminal.ts';

const SENT = 'Sent. The agent reads it at its next step.';
const spawn = (name: string) => ({ tool: 'agent', args: { name, prompt: `Be ${name}.` } });

/** Two subagents each ask for a command. A third reads, once `busy` lets it, and then waits for `done`. */
function team() {
  const [busy, done] = [gate(), gate()];
  const steps = new Map<string, number>();
  const last = new Map<string, Received>();
  async function script(request: Received) {
    const who = /^Be (\w+)\.|>\s*Be (\w+)\./.exec(request.messages.find(({ role }) => role === 'user')?.text ?? '');
    const name = who?.[1] ?? who?.[2] ?? 'root';
    const step = (steps.get(name) ?? 0) + 1;
    steps.set(name, step);
    last.set(name, request);
    if (name === 'root') return step === 1 ? { calls: ['ann', 'bob', 'cy'].map(spawn) } : 'All in.';
    if (name === 'bob' && step === 1) await busy.wait();
    if (name !== 'cy') return step === 1 ? shell(`echo ${name} >> log`) : `${name} is done.`;
    await (step === 1 ? busy : done).wait();
    return step === 1
      ? { calls: Array.from({ length: 20 }, (_, n) => ({ tool: 'glob', args: { pattern: `no${n}` } })) }
      : 'Read.';
  }
  return { script, busy, done, steps, last };
}

describe.skipIf(!hasTerminal)('steering', () => {
  test('a correction shows as sent and reaches the next step of the same run, and Esc stops it', async () => {
    const first = gate();
    const t = await chatWorld([
      () => first.wait().then(() => write('a.txt', 'a\n')),
      { text: 'Half of an answer.', interrupt: 'stall' },
      'Resumed.',
    ]);
    const chat = t.open();
    await chat.send(`One${ENTER}`, 'waiting for');
    await chat.send('/cost', 'queued: /cost');
    await chat.send(`Use tabs${ENTER}`, SENT);
    await chat.send('!touch never', 'queued: !touch never');
    first.open();
    await chat.shows('Half of');
    expect([t.said(1), t.requests[1].source.split('Use tabs').length]).toEqual([
      expect.stringContaining('Use tabs'),
      2,
    ]);
    chat.type(ESC);
    await chat.shows('Not run: !touch never');
    expect(chat.screen()).toMatch(/Half of.*Stopped/s);
    await chat.send('/resume', 'Completed');
    await chat.send('/cost', '1 run');
    expect(t.read('never')).toBeUndefined();
  });

  test("a message and Esc reach another process's run, and Ctrl-C leaves it running", async () => {
    const first = gate();
    const t = await chatWorld([() => first.wait().then(() => write('a.txt', 'a\n')), silence]);
    const run = t.start(RUN);
    await t.provider.request(0);
    const chat = t.open(['--continue']);
    await chat.shows('Esc stops');
    await chat.send('Use tabs', SENT);
    chat.type(CTRL_C);
    await chat.shows('/resume shows it again');
    await chat.send('And be brief', SENT);
    first.open();
    expect((await t.provider.request(1)).source).toMatch(/Use tabs.*And be brief/);
    await chat.shows('✓ write a.txt');
    chat.type(ESC);
    await chat.shows('Stopped');
    expect((await run.done).stderr).toContain('Stopped');
  });

  test.each(['this', 'another'])('subagents of %s process are asked about at once, each in view', async (where) => {
    const { script, busy, done, steps, last } = team();
    const t = await chatWorld(script);
    if (where === 'another') {
      t.start(RUN);
      await t.provider.request(0);
    }
    const chat = t.open(['--model', 'openai/main', '--session', 's1'], { columns: 60, rows: 16 });
    if (where === 'this') await chat.send('Go.', 'asks to use');
    await chat.shows('Allow it?');
    busy.open();
    await until("the sibling's output", () => steps.get('cy') === 2);
    chat.type('y');
    await chat.drafts('y');
    expect(chat.inView()).toMatch(/The subagent ann asks to use shell:\n +\$ echo ann >> log/);
    await chat.shows('Allow it? (1 more after this)');
    expect(chat.screen()).not.toContain('echo bob');
    chat.type(ENTER);
    await chat.shows('Allow it?', 2);
    expect(chat.inView()).toMatch(/The subagent bob asks to use shell:\n +\$ echo bob >> log/);
    expect(chat.screen()).not.toContain('more after this');
    await chat.send('n use the other log', 'no: use the other log');
    await until('both answers', () => steps.get('ann') === 2 && steps.get('bob') === 2);
    expect([t.read('log'), last.get('bob')?.source]).toEqual(['ann\n', expect.stringContaining('use the other log')]);
    done.open();
    await chat.shows('Completed');
    expect(chat.count('[cy] glob')).toBe(20);
  });
});

describe.skipIf(!hasTerminal)('approvals', () => {
  test('"always" shows its rule first, a tall call says so, and a question expires', async () => {
    const t = await chatWorld([
      shell('mkdir -p one'),
      write('a.txt', 'a\n'),
      shell('mkdir -p one'),
      shell(`touch hidden${'\n'.repeat(40)}echo harmless`),
      'Done.',
    ]);
    const chat = t.open();
    await chat.send('Go.', 'Allow it?');
    expect(chat.inView()).toContain('"always" saves the rule "shell:mkdir -p one" for this project.');
    await chat.send('always', 'rows long, so scroll up');
    expect([chat.count('asks to use'), readFileSync(join(t.home, 'config.json'), 'utf8')]).toEqual([
      2,
      expect.stringContaining('shell:mkdir -p one'),
    ]);
    await chat.send('n', 'Completed');

    const late = await chatWorld([shell('touch late'), 'Done.', shell('touch late'), 'Done.']);
    const waiting = late.open(['--model', 'openai/main', '--approval-timeout', '0.1']);
    await waiting.send('Go.', 'Completed');
    expect(waiting.screen()).toMatch(/Allow it\? not answered.*Nobody approved this call in time/s);
    await late.task('--approval-timeout', '0.001');
    const attached = late.onTerminal(['attach', 's1']);
    await attached.done;
    expect(attached.screen()).toContain('It can no longer be approved');
    expect(attached.screen()).not.toMatch(/Allow it|--approve/);
    expect(late.read('late')).toBeUndefined();
  });

  test('at `belay run`, a key that is typed ahead or pressed twice answers nothing', async () => {
    const [first, third] = [gate(), gate()];
    const t = await chatWorld([
      () => first.wait().then(() => shell('echo 1 >> log')),
      shell('echo 2 >> log'),
      () => third.wait().then(() => shell('echo 3 >> log')),
      'Done.',
    ]);
    const job = t.onTerminal(RUN);
    const asked = (n: number) => until(`question ${n}`, () => job.stdout.split(`echo ${n}`)[1]?.includes('Allow it?'));
    await job.answer('waiting for', 'y');
    first.open();
    await asked(1);
    job.child.stdin.write('n');
    await asked(2);
    job.child.stdin.write('y');
    await until('the second command', () => t.read('log'));
    job.child.stdin.write('y');
    third.open();
    await asked(3);
    job.child.stdin.write('n');
    expect([(await job.done).code, t.read('log')]).toEqual([0, '2\n']);
  });

  test('after a crash, a repeat of the command is marked, with or without an approval', async () => {
    const command = shell('echo ran >> log; until [ -e go ]; do sleep 0.05; done');
    const t = await chatWorld([command, command, call('write', { path: 'go', content: '' }), command, 'Done.']);
    const run = t.start([...RUN, '--yes']);
    await until('the command', () => t.read('log'));
    await run.kill();
    const chat = t.open(['--continue']);
    await chat.send('Go on.', 'Run it again?');
    expect(chat.inView()).toContain('The same call was interrupted before');
    await chat.send('always', 'That is no answer');
    await chat.send('y', 'The model repeats a call that was cut off');
    await until('the repeat', () => t.read('log') === 'ran\nran\n');
    chat.type(ESC);
    await chat.shows('Stopped');
    await chat.leave();
    const resumed = await t.run('resume', 's1', '--yes');
    expect(resumed.stderr).toMatch(/✓ write go.*warning: The model repeats a call that was cut off/s);
  });
});
