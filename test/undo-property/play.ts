// Plays one seed: a random run of edits, commands, git operations, saves by the user and crashes, then an undo or
// a rewind. Afterwards every path must be as it was at the chosen step, be the user's, or be named as a conflict.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { BelayError } from '../../src/core/errors.ts';
import { createAgent, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { Random } from '../simulator/random.ts';

const FILES = ['a.txt', 'b c.txt', 'src/é.txt', 'src/deep/d.txt', 'data/rows.csv', 'local.cfg'];
const PATHS = [...FILES, 'new.txt', 'src/new.txt', 'more/e.txt', 'data/new.csv'];
const FOLDERS = ['src', 'src/deep', 'data', 'more'];
const DEPENDENCY = 'node_modules/x/index.txt';
const CONFIG = '[user]\nname = Test\nemail = test@example.com\n[commit]\ngpgSign = false\n[gc]\nauto = 0\n';

function drawCommand(random: Random, text: string, hasGit: boolean): string {
  const [a, b, folder] = [PATHS, PATHS, FOLDERS].map((names) => `'${random.pick(names)}'`);
  if (random.chance(0.03)) return `cp ${DEPENDENCY} ${a}; rm -r node_modules`;
  if (hasGit && random.chance(0.5)) {
    return random.pick([
      'git add -A',
      `git add -A; git commit -qm ${text}`,
      `git mv ${a} ${b}`,
      `git rm -qf ${a}`,
      `git checkout -qb ${text}`,
      `git checkout -q ${random.pick(['main', '--detach'])}`,
      `git reset -q --${random.pick(['hard', 'soft', 'mixed'])} ${random.pick(['HEAD', 'HEAD~'])}`,
      `git clean -fdq ${random.pick(['', '-X -- data local.cfg'])}`,
      `git tag ${text}`,
    ]);
  }
  return random.pick([
    `echo ${text} >> ${a}`,
    `mkdir -p ${folder}; echo ${text} > ${a}`,
    `rm -rf ${random.pick([a, folder])}`,
    `mv ${a} ${b}`,
    `cp ${a} ${b}`,
    `mv ${folder} moved-${text}`,
    `chmod 755 ${a}`,
    `ln -s nowhere link-${text}`,
    `rm -rf ${folder}; echo ${text} > ${folder}`,
    `rm -f ${a}; mkdir ${a}`,
  ]);
}

/** Each path's mode and content, apart from git's own folder. */
function contentsOf(dir: string, folder = dir, found = new Map<string, string>()): Map<string, string> {
  for (const name of fs.readdirSync(folder).filter((each) => each !== '.git')) {
    const path = join(folder, name);
    const stats = fs.lstatSync(path);
    const content = stats.isFile() ? fs.readFileSync(path, 'utf8') : stats.isDirectory() ? '/' : fs.readlinkSync(path);
    found.set(relative(dir, path), `${stats.mode.toString(8)} ${content}`);
    if (stats.isDirectory()) contentsOf(dir, path, found);
  }
  return found;
}

/** Returns what the seed exercised, and throws with its story if the property fails. */
export async function play(seed: number): Promise<string[]> {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'belay-undo-')));
  const story: string[] = [];
  try {
    return await playIn(root, new Random(seed), story);
  } catch (cause) {
    throw new Error(`Seed ${seed}: ${cause.message}\n  ${story.join('\n  ')}`, { cause });
  } finally {
    fs.rmSync(root, { recursive: true, force: true });
  }
}

async function playIn(root: string, random: Random, story: string[]): Promise<string[]> {
  const dir = join(root, 'work');
  const place = { home: join(root, 'home'), store: 'file' as const };
  const sh = (line) => execSync(line, { cwd: dir, env: { PATH: process.env.PATH, HOME: root }, encoding: 'utf8' });
  const save = (name, text) => {
    fs.mkdirSync(dirname(join(dir, name)), { recursive: true });
    fs.writeFileSync(join(dir, name), text);
  };
  for (const name of [...FILES, DEPENDENCY]) save(name, `original ${name}\n`);
  save('.gitignore', 'data/\nlocal.cfg\nnode_modules/\n');
  const hasGit = random.chance(0.3);
  if (hasGit) {
    sh('git init -qb main --template=');
    fs.appendFileSync(join(dir, '.git/config'), CONFIG);
    sh('git add -A && git commit -qm first');
  }
  const gitState = () => (hasGit ? sh('cat .git/HEAD; git show-ref --head --heads --tags; git ls-files --stage') : '');

  const stepCount = random.between(1, 5);
  const keptSteps = random.chance(0.5) ? 0 : random.between(0, stepCount - 1);
  const isUserBusy = random.chance(0.6);
  const reached = new Set(hasGit ? ['git'] : []);
  let goal = { files: contentsOf(dir), git: keptSteps === 0 ? gitState() : '' };
  let step = 0;

  /** The user's saves since the chosen step. One is `inDoubt` if a command may as well have made it. */
  let saves: { path: string; state: string; inDoubt: boolean }[] = [];
  function userMaySave(when: string, inDoubt: boolean): void {
    if (!isUserBusy || !random.chance(0.3)) return;
    const path = random.pick(PATHS);
    try {
      save(path, `user ${story.length}\n`);
    } catch {
      // A file or a folder is in the way.
      return;
    }
    story.push(`the user saves ${path} ${when}`);
    reached.add(`save ${when}`);
    saves.push({ path, state: contentsOf(dir).get(path), inDoubt });
  }

  let hasCommand = false;
  let crashes = false;
  function reply() {
    if (step === keptSteps && step > 0) {
      goal = { files: contentsOf(dir), git: gitState() };
      saves = [];
    }
    if (++step > stepCount) return 'Done.';
    userMaySave('between steps', false);
    const calls = Array.from({ length: random.between(1, 2) }, (_, at) =>
      random.chance(0.4)
        ? { tool: 'write', args: { path: random.pick(PATHS), content: `agent ${step}.${at}\n` } }
        : { tool: 'shell', args: { command: `${drawCommand(random, `s${step}c${at}`, hasGit)}; true` } },
    );
    story.push(`step ${step}: ${calls.map(({ args }) => args.command ?? `write ${args.path}`).join(' | ')}`);
    hasCommand = calls.some(({ tool }) => tool === 'shell');
    crashes = random.chance(0.15);
    // A file must be read before it is overwritten.
    const reads = calls.flatMap(({ args: { path } }) =>
      path && contentsOf(dir).has(path) ? { tool: 'read', args: { path } } : [],
    );
    return { calls: [...reads, ...calls] };
  }

  // A crash leaves the journal as a kill would: the batch's calls have run, and nothing more is written.
  const source = workspace({ dir });
  async function open(host) {
    const target = await source.open(host);
    const transact = (batch) => {
      let isDead = false;
      const die = () => Promise.reject(new BelayError('store', 'The process is gone.'));
      return target.transact({
        ...batch,
        note: (value) => (isDead ? die() : batch.note(value)),
        async run(send) {
          const begun = await batch.run(send);
          if (hasCommand) userMaySave('during a command', true);
          [isDead, crashes] = [crashes, false];
          return isDead ? die() : begun;
        },
      });
    };
    return { ...target, transact };
  }
  const model = scriptedModel(Array.from({ length: stepCount + 1 }, () => reply));
  const agent = createAgent({ model, target: { open }, allow: ['*'], loopGuard: false, ...place });
  let result = await agent.run('Work.', { session: 's' }).result;
  while (result.reason === 'storage') {
    story.push('crash');
    reached.add('crash');
    userMaySave('after a crash', hasCommand);
    if (step > keptSteps && random.chance(0.4)) break;
    result = await agent.resume('s').result;
  }
  if (result.reason !== 'storage') {
    assert.equal(result.outcome, 'completed', result.message);
    userMaySave('after the run', false);
  }

  const before = contentsOf(dir);
  const saysYes = random.chance(0.75);
  const how = random.pick(['undo', 'rewind'] as const);
  const { reverted, conflicts } = await agent[how]('s', { toStep: keptSteps, commands: saysYes });
  const named = conflicts.map(({ path }) => relative(dir, resolve(dir, path)));
  story.push(`${how} to step ${keptSteps}, ${saysYes ? 'confirmed' : 'unconfirmed'}: ${JSON.stringify(conflicts)}`);
  reached.add(named.length > 0 ? 'conflict' : reverted.length > 0 ? `clean ${how}` : 'no change');

  const now = contentsOf(dir);
  const isIn = (folder, path) => path === folder || path.startsWith(`${folder}/`);
  for (const path of new Set([...goal.files.keys(), ...now.keys()])) {
    const state = now.get(path);
    const isUsers = saves.some((each) => (each.path === path ? each.state === state : isIn(path, each.path)));
    // A folder stays, or stays away, with the files in it.
    const isFolder = (state ?? goal.files.get(path)).endsWith(' /');
    const isNamed = named.some((each) => isIn(each, path) || (isFolder && isIn(path, each)));
    assert.ok(
      state === goal.files.get(path) || isUsers || isNamed,
      `${path} is "${state}", and was "${goal.files.get(path)}"`,
    );
  }
  for (const { path, state, inDoubt } of saves) {
    if (before.get(path) === state && !(inDoubt && saysYes))
      assert.equal(now.get(path), state, `the user's ${path} is gone`);
  }
  if (!named.includes('.git')) assert.equal(gitState(), goal.git, 'git is not as it was');

  const hasLostDependency = goal.files.has(DEPENDENCY) && !before.has(DEPENDENCY);
  const isHeldIn = (files) => [...files.values()].some((state) => state.includes(DEPENDENCY));
  if (hasLostDependency && isHeldIn(before)) assert.ok(isHeldIn(now), 'the last copy of the dependency is gone');
  // Naming everything would satisfy the rules above, so an undisturbed run has to come back whole.
  if (saysYes && saves.length === 0 && !hasLostDependency) assert.deepEqual(named, [], 'nothing was in the way');
  return [...reached];
}
