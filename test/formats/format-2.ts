// What must keep working with the fixtures of format 2, on any store. freeze.ts says how each session was left.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { call, startProvider } from '../support/provider.ts';
import { readArchive, unpack } from './archive.ts';

const BEFORE = { 'notes.txt': 'one\n', 'sum.js': 'export const sum = 2 - 3;\n' };
const EDITED = { ...BEFORE, 'sum.js': 'export const sum = 2 + 3;\n' };
const AFTER = { ...EDITED, 'notes.txt': 'one\ntwo\n', 'made.txt': 'made\n' };

/** `storeIn` gives the value of `--store` for the folder that the fixture was unpacked into. */
export function testFormat2(name: string, storeIn: (root: string) => string | Promise<string> = () => name) {
  async function open(script = []) {
    const provider = await startProvider(script);
    const { root, start } = cli({ url: provider.url });
    unpack(readArchive(2, name), root);
    const store = await storeIn(root);

    /** Runs in the session's project, must succeed, and gives the JSON lines. */
    async function belay(project: string, ...args: string[]) {
      const job = await start([...args, '--json', '--store', store], { cwd: join(root, project) }).done;
      expect(job.code, job.stdout + job.stderr).toBe(0);
      return job.json();
    }
    const read = (...path: string[]) => readFileSync(join(root, ...path), 'utf8');
    function filesIn(project: string) {
      const names = readdirSync(join(root, project)).filter((file) => statSync(join(root, project, file)).isFile());
      return Object.fromEntries(names.map((file) => [file, read(project, file)]));
    }
    return { belay, read, filesIn, requests: provider.requests };
  }

  test('its sessions are listed, and a finished one keeps its check and its trust, and is undone', async () => {
    const { belay, filesIn, requests } = await open(['Nothing more.']);
    const rows = (await belay('checked', 'sessions')).flat();
    expect(Object.fromEntries(rows.map((row) => [row.session, row.state]))).toEqual({
      checked: 'completed',
      detached: 'interrupted',
      forked: 'stopped',
      outside: 'paused',
      paused: 'paused',
      rewound: 'stopped',
      team: 'completed',
      truncated: 'completed',
      worktree: 'completed',
    });

    const further = await belay('checked', 'run', 'More?', '--session', 'checked', '--model', 'openai/main');
    expect(further.at(-1)).toMatchObject({ outcome: 'completed', verified: true });
    expect(requests[0].source).toMatch(/Fix the sum.*The check is better so.*The sum is fixed.*More\?/s);

    await Promise.all(['checked', 'team'].map((session) => belay(session, 'undo', session, '--yes')));
    expect(filesIn('checked')).toEqual({
      ...BEFORE,
      'belay.json': expect.any(String),
      'check.sh': 'grep -q + sum.js\n',
    });
    expect(filesIn('team')).toEqual({ ...BEFORE, '.mcp.json': expect.any(String), 'shop.mjs': expect.any(String) });
  });

  test('a paused run goes on under its saved rule, and is undone', async () => {
    const { belay, filesIn } = await open([call('shell', { command: 'sh change.sh' }), 'Done.']);
    expect((await belay('paused', 'resume', 'paused', '--approve')).at(-1)).toMatchObject({ outcome: 'completed' });
    expect(filesIn('paused')).toMatchObject({ 'approved.txt': '', 'notes.txt': 'one\ntwo\ntwo\n' });
    await belay('paused', 'undo', 'paused', '--yes');
    expect(filesIn('paused')).toEqual({ ...BEFORE, 'change.sh': expect.any(String) });
  });

  test('a detached run that was killed gets its message, notifies, and is undone', async () => {
    const { belay, read, filesIn, requests } = await open(['Three.']);
    expect((await belay('detached', 'resume', 'detached')).at(-1)).toMatchObject({
      outcome: 'completed',
      changed: ['made.txt', 'notes.txt', 'sum.js'],
      warnings: expect.arrayContaining([expect.stringContaining('was cut off')]),
    });
    expect(requests[0].source).toContain('Say how many files you changed.');
    expect(JSON.parse(read('notified'))).toMatchObject({ session: 'detached', text: 'Three.' });
    expect(filesIn('detached')).toEqual(AFTER);
    await belay('detached', 'undo', 'detached', '--yes');
    expect(filesIn('detached')).toEqual(BEFORE);
  });

  test('a rewind is redone, a fork is undone, and a worktree is merged', async () => {
    const { belay, filesIn } = await open();
    expect(['rewound', 'forked', 'worktree'].map(filesIn)).toEqual([EDITED, AFTER, BEFORE]);
    await belay('rewound', 'rewind', 'rewound', '--redo', '--yes');
    await belay('forked', 'undo', 'forked', '--yes');
    await belay('worktree', 'merge', 'worktree');
    expect(['rewound', 'forked', 'worktree'].map(filesIn)).toEqual([AFTER, BEFORE, AFTER]);
  });

  test("another agent's run goes on in that agent's own session, and is undone", async () => {
    const { belay, read, filesIn } = await open();
    const result = (await belay('outside', 'resume', 'outside', '--approve')).at(-1);
    expect(result).toMatchObject({ outcome: 'completed', text: 'The sum is fixed.', verified: true });
    expect(read('agent', 'received').match(/session\/new/g)).toHaveLength(1);
    await belay('outside', 'undo', 'outside', '--yes');
    expect(filesIn('outside')).toEqual(BEFORE);
  });
}
