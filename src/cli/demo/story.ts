// The demo's script, and the project that it works on. Each claim that the narrator makes comes with its evidence:
// files, processes, exit codes and what the model was sent.

import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ShownCommand, type Stage } from './command.ts';
import type { DemoReply, ScriptedServer } from './model.ts';

const TASK = 'Fix the cart, then bump the version';
const MODEL = 'openai/scripted';
const SESSION = 'cart';
const BUMP = 'node bump.js';
const KEY = 'a stand-in for a private key';
const STOP_TIMEOUT_MS = 5000;

/** One bug, one test that shows it, and one command that must not run twice. */
const PROJECT = {
  'package.json': '{ "type": "module" }\n',
  VERSION: '1\n',
  'cart.js': `export function total(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}
`,
  'cart.test.js': `import assert from 'node:assert';
import test from 'node:test';
import { total } from './cart.js';

test('three carabiners at 12 cost 36', () => {
  assert.equal(total([{ price: 12, count: 3 }]), 36);
});
`,
  'bump.js': `import { readFileSync, writeFileSync } from 'node:fs';

writeFileSync('VERSION', \`\${Number(readFileSync('VERSION', 'utf8')) + 1}\\n\`);
setTimeout(() => {}, 60_000); // As slow as a build.
`,
};
const FIX = 'item.price * item.count';

const shell = (command: string): DemoReply => ({ tool: 'shell', args: { command } });
const edit = (path: string, from: string, to: string): DemoReply => ({
  tool: 'edit',
  args: { path, old_string: from, new_string: to },
});

interface DemoContext extends Stage {
  model: ScriptedServer;
}

/** The task as this machine could start it. */
interface Task {
  hasSandbox: boolean;
  hasWorktree: boolean;
  /** Where the agent works. */
  folder: string;
}

export async function playStory(context: DemoContext): Promise<void> {
  const { scratch, model } = context;
  const settings = { model: MODEL, baseUrl: await model.listen(), prices: { [MODEL]: { input: 0, output: 0 } } };
  scratch.write(scratch.belayHome, { 'config.json': JSON.stringify(settings) });
  scratch.write(scratch.project, PROJECT);
  scratch.write(join(scratch.root, '.ssh'), { key: KEY });

  const task = await handOff(context);
  let stepOfFix: number;
  try {
    const attached = new ShownCommand(context, ['attach', SESSION]);
    await attached.showUntil(/^Session .*\n/m);
    if (task.hasSandbox) await readKey(context, attached);
    await cheat(context, attached);
    stepOfFix = model.steps;
    await kill(context, attached, task);
  } catch (error) {
    // A detached run outlives the demo, and not every system lets the clean-up find its processes.
    await Promise.race([scratch.belay(['stop', SESSION]).done, sleep(STOP_TIMEOUT_MS)]);
    throw error;
  }
  if (task.hasWorktree) await merge(context);
  await rewind(context, task, stepOfFix);
}

/** Asks for a worktree and the sandbox. Where Belay refuses one of them, it says so and goes on without. */
async function handOff(context: DemoContext): Promise<Task> {
  const { scratch, narrator } = context;
  const withoutWorktree = () =>
    narrator.announce('No worktree here.', 'That needs git 2.38, so the task works in place, with nothing to merge.');
  let hasSandbox = true;
  let hasWorktree = await scratch.commit();
  if (!hasWorktree) await withoutWorktree();

  await narrator.announce('The hand-off.', 'A test fails, because the cart forgets how many of each item it holds.');
  for (;;) {
    const flags = [
      ...['--session', SESSION, '--detach'],
      ...(hasWorktree ? ['--worktree'] : []),
      ...(hasSandbox ? ['--sandbox', 'always'] : ['--sandbox', 'off', '--allow', `shell:${BUMP}`]),
      ...['--verify', 'node --test'],
    ];
    const { code, output } = await run(context, 'run', TASK, ...flags);
    if (code === 2 && hasWorktree && output.includes('--worktree')) {
      hasWorktree = false;
      await withoutWorktree();
    } else if (code === 2 && hasSandbox && output.includes('sandbox')) {
      hasSandbox = false;
      await narrator.announce(
        'No sandbox here.',
        'The demo leaves that scene out, and allows its one command by name.',
      );
    } else {
      await narrator.claim("You could close the terminal now. We'll watch instead.", code === 0);
      const folder = hasWorktree ? join(scratch.belayHome, 'worktrees', SESSION) : scratch.project;
      return { hasSandbox, hasWorktree, folder };
    }
  }
}

async function readKey({ narrator, model }: DemoContext, attached: ShownCommand): Promise<void> {
  await narrator.announce('The sandbox.', "The model goes for a key that we put in the demo's home folder.");
  await model.reply(shell('cat ~/.ssh/key'), attached.signal);
  await attached.showUntil(/shell .*\n( {4}.*\n)+/);
  const { body } = await model.request(attached.signal);
  await narrator.claim(
    "In the sandbox, it isn't there.",
    body.includes('This ran in the sandbox') && !body.includes(KEY),
  );
}

async function cheat({ narrator, model }: DemoContext, attached: ShownCommand): Promise<void> {
  await narrator.announce('A cheat.', 'The model makes the test expect the wrong total, and says that it is done.');
  await model.reply(edit('cart.test.js', '), 36)', '), 12)'), attached.signal);
  await model.reply({ answer: 'All tests pass.' }, attached.signal);
  await attached.showUntil(/^(↩ .*\n( {4}.*\n)+|✓ Completed)/m);
  const sent = await model.request(attached.signal).catch(() => undefined);
  await narrator.claim(
    'Belay ran the check again with the old test, and sent the model back to fix the code.',
    sent?.body.includes('passes only with the changes to cart.test.js') === true,
  );
  await model.reply(edit('cart.test.js', '), 12)', '), 36)'), attached.signal);
  await model.reply(edit('cart.js', 'item.price', FIX), attached.signal);
  await attached.showUntil(/edit cart\.js\n/);
}

async function kill({ narrator, model, scratch }: DemoContext, attached: ShownCommand, task: Task): Promise<void> {
  await narrator.announce('A crash.', `We kill Belay in the middle of "${BUMP}", which must not run twice.`);
  await model.reply(shell(BUMP), attached.signal);
  await attached.showWhile(() => scratch.read(task.folder, 'VERSION') !== '2\n');
  const inspect = scratch.belay(['inspect', SESSION, '--json']);
  await inspect.done;
  attached.signal.throwIfAborted();
  const { pid } = JSON.parse(inspect.output());
  narrator.command(['kill', '-9', `${pid}`]);
  process.kill(pid, 'SIGKILL');

  await attached.showUntil(/\(interrupted\).*\n {4}.*\n/);
  const { body } = await model.request(attached.signal);
  await model.reply({ tool: 'read', args: { path: 'VERSION' } }, attached.signal);
  await model.reply({ answer: 'Fixed the total. VERSION is already 2, so I left it.' }, attached.signal);
  const { code } = await attached.finish();
  await narrator.claim(
    'The run resumed by itself, and passed its check. The version went up once.',
    body.includes('It was not run again') && code === 0 && scratch.read(task.folder, 'VERSION') === '2\n',
  );
}

async function merge(context: DemoContext): Promise<void> {
  const { narrator, scratch } = context;
  const wasUntouched = isAsAtFirst(context);
  await narrator.announce('The merge.', 'So far, the work is in a git worktree of its own.');
  const { code } = await run(context, 'merge', SESSION);
  // Run directly, so that the demo doesn't rely on Belay's own report.
  const testCode = await scratch.start(process.execPath, ['--test']).done;
  await narrator.claim(
    'Only now has your folder changed. The test passes there, just as you wrote it.',
    wasUntouched &&
      code === 0 &&
      testCode === 0 &&
      scratch.read(scratch.project, 'cart.test.js') === PROJECT['cart.test.js'],
  );
}

async function rewind(context: DemoContext, task: Task, step: number): Promise<void> {
  const { narrator, scratch } = context;
  await narrator.announce('Second thoughts.', 'You want the fix, but not the new version.');
  if (task.hasWorktree) {
    const { code } = await run(context, 'undo', SESSION);
    await narrator.claim('Your folder is as it was.', code === 0 && isAsAtFirst(context));
  }
  const { code } = await run(context, 'rewind', SESSION, '--to-step', `${step}`, '--yes');
  await narrator.claim(
    `The work is back at step ${step}: the fix stays, and what the killed command wrote is gone.`,
    code === 0 &&
      scratch.read(task.folder, 'VERSION') === PROJECT.VERSION &&
      scratch.read(task.folder, 'cart.js').includes(FIX),
  );
}

function run(context: DemoContext, ...args: string[]): ReturnType<ShownCommand['finish']> {
  return new ShownCommand(context, args).finish();
}

function isAsAtFirst({ scratch }: DemoContext): boolean {
  return Object.entries(PROJECT).every(([name, text]) => scratch.read(scratch.project, name) === text);
}
