// The real command, and the real bridge, installed by its printed line into a simulated TouchDesigner.
import { spawnSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { beforeEach, expect } from 'vitest';
import { install } from '../../src/touchdesigner/install.ts';
import { cli, startProgram } from '../support/cli.ts';
import { type Answer, type Received, startProvider } from '../support/provider.ts';
import { scratch } from '../support/scratch.ts';

const SIMULATOR = fileURLToPath(new URL('simulator/main.py', import.meta.url));
const IS_NEW_ENOUGH = ['-c', 'import sys; sys.exit(sys.version_info < (3, 11))'];
const PYTHON = ['python3', 'python'].find((name) => spawnSync(name, IS_NEW_ENOUGH).status === 0);

export function needsPython() {
  if (!PYTHON) console.warn('The TouchDesigner tests are skipped: their simulator needs Python 3.11 or later.');
  beforeEach(({ skip }) => skip(!PYTHON, 'the simulator needs Python 3.11 or later'));
}

export const RUN = ['run', 'Build it.', '--target', 'touchdesigner', '--model', 'anthropic/main', '--session', 's1'];
export const P = '/project1';

type Call = [tool: string, args?: object];

/** One reply with these calls, named without their `td_`. */
export const batch = (...calls: Call[]): Answer => ({
  calls: calls.map(([tool, args = {}]) => ({
    tool: ['wait', 'tool_search'].includes(tool) ? tool : `td_${tool}`,
    args,
  })),
});
export const create = (name: string, type: string, more = {}): Call => [
  'create_node',
  { path: `${P}/${name}`, type, ...more },
];
export const set = (name: string, params: object, more = {}): Call => [
  'set_params',
  { path: `${P}/${name}`, params, ...more },
];
export const write = (name: string, text: string, more = {}): Call => [
  'set_content',
  { path: `${P}/${name}`, text, ...more },
];

/** The results of the step before this request. */
function resultsIn({ messages }: Received): string[] {
  const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant'));
  return since.filter(({ role }) => role === 'tool').map(({ text }) => text);
}

/** What the artist has made: noise into level into out, a shader, and one edit of their own on the undo stack. */
export const ARTISTS_WORK = `
p = op('/project1')
noise, level, out = p.create('noiseTOP', 'noise'), p.create('levelTOP', 'level'), p.create('nullTOP', 'out')
level.inputConnectors[0].connect(noise)
out.inputConnectors[0].connect(level)
p.create('glslTOP', 'shader')
with by_hand('Change amp'):
    noise.par.amp = 0.75
`;

export async function simulator() {
  const folder = scratch();
  const { PATH, SystemRoot } = process.env;
  const job = startProgram(PYTHON as string, ['-B', SIMULATOR], {
    cwd: folder,
    env: { PATH, SystemRoot },
    stdin: null,
  });
  const lines = createInterface(job.child.stdout)[Symbol.asyncIterator]();
  async function answer() {
    const { value } = await lines.next();
    const said = value ? JSON.parse(value) : { error: job.stderr };
    if (said.error) throw new Error(said.error);
    return said;
  }
  function textport(code: string) {
    job.child.stdin.write(`${JSON.stringify(code)}\n`);
    return answer();
  }
  const value = async (expression: string) => (await textport(`result = ${expression}`)).result;
  const port: number = (await answer()).result;
  return {
    ...{ folder, port, textport, value },
    network: () => value('network()'),
    async until(expression: string) {
      await expect.poll(() => value(`bool(${expression})`), { timeout: 40_000 }).toBe(true);
    },
  };
}

export async function studio(script: Parameters<typeof startProvider>[0], { files = {}, env = {} } = {}) {
  const [td, provider] = await Promise.all([simulator(), startProvider(script)]);
  const belay = cli({ url: provider.url, files, env });
  // In this process, to spare each test a start of the command. One test installs through the command.
  await td.textport((await install(belay.home, td.port)).output);
  await td.textport(ARTISTS_WORK);
  const before = await td.network();
  return {
    ...belay,
    td,
    before,
    requests: provider.requests,
    results: (index: number) => resultsIn(provider.requests[index]),
    async task(...flags: string[]) {
      const job = await belay.run(...RUN, '--json', ...flags);
      expect(job.json().at(-1), job.stderr).toMatchObject({ type: 'result' });
      return Object.assign(job, { result: job.json().at(-1) });
    },
  };
}
