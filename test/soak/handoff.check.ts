// Twelve detached, sandboxed runs in worktrees of one repository, killed and sent messages at random. The model is
// scripted. SEED chooses the victims and the pauses between blows; where each blow lands is up to the machine.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createAgent } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { shell, write } from '../cli/world.ts';
import { machine } from '../sandbox/inside.ts';
import { Random } from '../simulator/random.ts';
import { until } from '../support/cli.ts';
import { detachedRuns, kill } from '../support/detached.ts';
import { startProvider } from '../support/provider.ts';

const SEED = Number(process.env.SEED ?? 1);
const SESSIONS = [...'abcdefghijkl'];
/** These write the same new file, so only the first of them can be merged. */
const RIVALS = ['k', 'l'];
const COMMANDS = 3;
/** Fewer than it takes to pause a run as a crash loop. */
const KILLS_OF_ONE_RUN = 3;
const MESSAGES_TO_ONE_RUN = 3;

const sessionOf = (request) => /Task of (\w)\./.exec(request.source)[1];

function reply(request) {
  const session = sessionOf(request);
  const step = JSON.parse(request.source).messages.filter(({ role }) => role === 'tool').length;
  if (step < COMMANDS) return shell(`echo ${request.index} >> ${session}.log; sleep 0.3`);
  return step === COMMANDS
    ? write(RIVALS.includes(session) ? 'rivals.txt' : `${session}.txt`, `${session}\n`)
    : 'Done.';
}

async function startWebhook() {
  const notices = [];
  const server = createServer(async (request, response) => {
    await json(request).then(
      (notice) => notices.push(notice),
      () => {},
    );
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, notices };
}

/** Everything that Belay starts works in the test's folder, or has it in its environment or its arguments. */
function processesUnder(root: string): string[] {
  const read = (pid: string, name: string): string => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, 'latin1');
    } catch {
      return '';
    }
  };
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.filter((pid) => (read(pid, 'environ') + read(pid, 'cmdline')).includes(root));
}

test(`nothing is repeated, lost or left behind, with seed ${SEED}`, async () => {
  const random = new Random(SEED);
  const [provider, webhook] = await Promise.all([startProvider(reply), startWebhook()]);
  const t = machine({ 'README.md': '# Soak\n' }, provider.env);
  const runs = detachedRuns(t.belayHome);
  const sender = createAgent({ model: scriptedModel([]), home: t.belayHome });
  t.sh('git init -q && git add . && git commit -qm Start');

  const started: string[] = [];
  const kills: string[] = [];
  const messages: { session: string; text: string; isAccepted: boolean }[] = [];

  async function startAll(): Promise<void> {
    const flags = ['--detach', '--worktree', '--sandbox', 'always', '--verify', 'test -s README.md'];
    for (const session of SESSIONS) {
      const own = ['--session', session, '--model', 'openai/m', '--notify', webhook.url];
      const job = await t.belay('run', `Task of ${session}.`, ...own, ...flags);
      expect(job.code, job.stderr).toBe(0);
      started.push(session);
    }
  }

  async function strike(session: string): Promise<void> {
    const [worker, standby] = runs.processesOf(session);
    if (random.chance(0.5)) {
      // With no standby yet, this would be a kill of both, which only `resume --all` mends.
      const isCovered = standby && processesUnder(t.root).includes(String(standby.pid));
      const isSpared = kills.filter((each) => each === session).length >= KILLS_OF_ONE_RUN;
      const isSettled = worker && processesUnder(t.root).includes(String(worker.pid));
      if (isCovered && isSettled && !isSpared && kill((random.chance(0.8) ? worker : standby).pid)) kills.push(session);
    } else if (messages.filter((each) => each.session === session).length < MESSAGES_TO_ONE_RUN) {
      const text = `Message ${messages.length} of the user.`;
      const error = await sender.send(session, text).catch((thrown) => thrown);
      if (error) expect(error.message).toContain('has ended');
      messages.push({ session, text, isAccepted: !error });
    }
  }

  async function strikeUntilOver(): Promise<void> {
    while (started.length < SESSIONS.length || runs.tickets().length > 0) {
      await sleep(random.between(50, 600));
      const live = runs.tickets().filter(({ session }) => started.includes(session));
      const working = live.filter(({ isQueued }) => !isQueued);
      expect(working.length).toBeLessThanOrEqual(4);
      if (live.length > 0) await strike(random.pick(working.length > 0 && random.chance(0.8) ? working : live).session);
    }
  }

  await Promise.all([startAll(), strikeUntilOver()]);
  const rows = (await t.belay('sessions', '--json')).json();
  expect(rows.map(({ state }) => state)).toEqual(SESSIONS.map(() => 'completed'));
  expect(Math.min(kills.length, messages.length)).toBeGreaterThanOrEqual(6);

  for (const { session, text, isAccepted } of messages) {
    const last = provider.requests.findLast((request) => sessionOf(request) === session);
    expect(last.source.split(text).length - 1, `${text} to ${session}`).toBe(Number(isAccepted));
  }
  const notices = new Map(webhook.notices.map(({ id, session, outcome }) => [id, `${session} ${outcome}`]));
  expect([...notices.values()].sort()).toEqual(SESSIONS.map((session) => `${session} completed`));

  expect(t.sh('git status --porcelain')).toBe('');
  const ran: string[] = [];
  for (const session of SESSIONS) {
    const merge = await t.belay('merge', session);
    if (session === RIVALS[1]) {
      expect([merge.code, merge.stdout + merge.stderr]).toEqual([1, expect.stringContaining('rivals.txt')]);
      const { dir } = webhook.notices.find((notice) => notice.session === session);
      ran.push(...t.sh(`cat ${session}.log || true`, dir).split('\n'));
      expect((await t.belay('discard', session)).code).toBe(0);
    } else {
      expect(merge.code, merge.stderr).toBe(0);
      expect(t.read(RIVALS.includes(session) ? 'rivals.txt' : `${session}.txt`)).toBe(`${session}\n`);
      ran.push(...(t.read(`${session}.log`) ?? '').split('\n'));
    }
  }
  const commands = ran.filter(Boolean);
  expect(commands).toEqual([...new Set(commands)]);
  // A kill costs at most the one command that it cuts off.
  expect(commands.length).toBeGreaterThanOrEqual(SESSIONS.length * COMMANDS - kills.length);
  expect(t.sh('git worktree list').trim().split('\n')).toHaveLength(1);
  await until('the last process to go', () => processesUnder(t.root).length === 0);
  console.log(`${kills.length} kills, ${messages.length} messages, ${commands.length} commands`);
});
