// Every secret here is made up.
import { describe, expect, test } from 'vitest';
import { REDACTED as R } from '../../src/core/redaction.ts';
import { onWindows, openWorkspace } from './support.ts';

const COMMIT = 'git -c user.name=t -c user.email=t@t.test commit -qam';

describe.skipIf(onWindows)('a secret that only a command reveals', () => {
  test.each(['git log -p --color', 'git show HEAD~1:.env', 'git grep -n = HEAD~1'])(
    'is hidden in %s',
    async (command) => {
      const w = await openWorkspace({});
      const script = `git init -q; printf 'PORT=3000\\nDB_PASSWORD=hunter\\nDB=pg://a:madeup-pw@db\\n' > .env; git add .env`;
      await w.text('shell', { command: `${script}; ${COMMIT} one; rm .env; ${COMMIT} two` });
      const printed = await w.text('shell', { command });
      expect(printed).not.toMatch(/hunter|madeup-pw/);
      for (const kept of ['3000', `${R}@db`]) expect(printed).toContain(kept);
    },
  );

  test('is hidden by its name or its form, and source code stays', async () => {
    const code = 'API_KEY=os.environ["KEY_1"]\nTOKEN=$1\nMAX_TOKENS=4096\nSECRET_KEY = make(32)\nSORT_KEY=created_at\n';
    const w = await openWorkspace({ code, made: `NEW_TOKEN=madeup-77-x\nuse ghp_${'a1B'.repeat(12)}` });
    expect(await w.text('shell', { command: 'cat code made' })).toBe(`${code}NEW_TOKEN=${R}\nuse ${R}`);
  });

  test('is kept through a write by a later process', async () => {
    const w = await openWorkspace({ 'deploy.sh': 'NEW_TOKEN=madeup-77-x\n' });
    await w.call('write', { path: 'deploy.sh', content: `set -e\nNEW_TOKEN=${R}\n` });
    expect(w.read('deploy.sh')).toBe('set -e\nNEW_TOKEN=madeup-77-x\n');
  });

  test('is not cut in half where long output is clipped', async () => {
    const w = await openWorkspace({});
    const command =
      'v=$(printf "Zq%s" $(seq 100 140)); for i in $(seq 900); do printf "$v."; done; echo "A_TOKEN=$v" > .env';
    const printed = await w.text('shell', { command });
    expect(printed).toContain(R);
    expect(printed).not.toContain('Zq1');
  });
});
