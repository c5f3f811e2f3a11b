// What the model and the user see of a command's output.
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import iconv from 'iconv-lite';
import { describe, expect, test } from 'vitest';
import { createAgent, workspace } from '../../src/index.ts';
import { scriptedModel } from '../../src/testing/index.ts';
import { hasTerminal, RUN, shell, world } from '../cli/world.ts';
import { until } from '../support/cli.ts';
import { scratch } from '../support/scratch.ts';
import { batch, world as library, shell as run } from './changes/world.ts';
import { onWindows, openWorkspace, utf16 } from './support.ts';

const repeat = (count, frame) => Array.from({ length: count }, (_, n) => frame(n + 1)).join('');
const printed = async (out) => (await openWorkspace({ out })).text('shell', { command: 'cat out' });
const HOLD = 'until [ -e go ]; do sleep 0.02; done';

describe.skipIf(onWindows)('progress', () => {
  test.each([
    [24, (n) => `upload.test.js case ${n}: ${n === 5 ? 0 : 3}/3 passed\n`],
    [24, (n) => `cpu${n} [#####     ] ${n}%\n`],
    [200, (n) => `Upload ${n}/200 failed: HTTP ${n === 5 ? 403 : 500}\n`],
  ])('is not made of a list of %i results', async (count, row) => {
    expect(await printed(repeat(count, row))).toContain(repeat(count, row).trim());
  });

  test.each([
    ['CR first', (n) => `\rfetch [####....] ${n}/2000`, 'fetch [####....] 2000/2000'],
    ['CR last, erasing', (n) => `\x1b[2Kpulled ${n} of 2000\r`, 'pulled 2000 of 2000'],
    ['a column code', (n) => `\x1b[1G${'⠋⠙'[n % 2]} linking m${n.toString(36)}\x1b[K`, 'linking m1jk'],
    ['other words each time', (n) => `\rcopying ${n.toString(36)}.txt\x1b[K`, 'copying 1jk.txt'],
    ['dots', () => '.'.repeat(20), '...…'],
    ['backspaces', (n) => `${n}%\b\b\b\b`, '2000%'],
    ['two bars', (n) => `api ${n}MB\nweb ${n}MB\n\x1b[2A`, 'api 2000MB\nweb 2000MB'],
    ['a line each', (n) => `Downloading model: ${n / 20}%\n`, 'Downloading model: 100%'],
    ['a bar on each line', (n) => `[=====>     ] ${n}/2000\n`, '2000/2000'],
  ])('drawn with %s keeps its last state and the message in between', async (_, frame, last) => {
    const text = await printed(`${repeat(2000, frame)}\nchecksum differs\n${repeat(2000, frame)}\n`);
    expect(text.length).toBeLessThan(1200);
    expect(text).toContain(last);
    expect(text).toContain('checksum differs');
  });

  test('keeps a warning that a bar overwrites, and all of it in a file', async () => {
    const out = `${repeat(500, (n) => `\r${n}/500`)}\rWarning: disk 95% full${repeat(500, (n) => `\r${n}/500`)}`;
    const w = await openWorkspace({ out });
    expect(await w.text('shell', { command: 'cat out' })).toMatch(
      /499 progress updates left out.*\nWarning: disk 95%/s,
    );
    expect(readFileSync(w.outputPath, 'utf8')).toBe(out);
  });

  test.each([
    ['CRLF', repeat(50, (n) => `${n},${n}%\r\n`)],
    ['a coverage table', repeat(50, (n) => `file${n}.js | ${n}% | ${n}/50\n\n`)],
    ['a histogram', repeat(26, (n) => `${String.fromCharCode(96 + n)} ######## ${n}%\n`)],
  ])('leaves %s alone', async (_, out) => expect(await printed(out)).toBe(out));

  test('a file whose lines end in CR keeps them all', async () => {
    const names = [...'abcdefghijklmnop'];
    expect(await printed(names.join('\r'))).toBe(names.join('\n'));
  });
});

describe.skipIf(onWindows)('output that is not UTF-8', () => {
  test.each([
    ['gbk', '错误：找不到指定的文件，请检查路径是否正确，然后重新运行这个程序。\n'],
    ['shift_jis', 'エラー：指定されたファイルが見つかりません。パスを確認してください。\n'],
    ['windows-1251', 'Ошибка: не удается найти указанный файл, проверьте правильность пути.\n'],
    ['windows-1252', 'Größe überschritten: 5 €\n'],
  ])('is read as %s, between lines of UTF-8', async (encoding, line) => {
    const out = Buffer.concat([Buffer.from('é first\n'), iconv.encode(line, encoding), Buffer.from('✓ last\n')]);
    expect(await printed(out)).toBe(`é first\n${line}✓ last\n`);
  });

  test('is read as UTF-16 after a byte-order mark', async () => {
    const out = Buffer.concat([Buffer.from('a\n'), utf16('größer\r\n'), Buffer.from('done\n')]);
    expect(await printed(out)).toBe('a\ngrößer\r\ndone\n');
  });
});

describe.skipIf(onWindows)('a running command', () => {
  test('reports its last lines, without the secrets of a file that it has just made', async () => {
    const dir = scratch();
    const make = "printf 'API_TOKEN=%s%s\\n' c4f1e9a07b 3d52f86e1a > .env; . ./.env";
    const model = scriptedModel([batch(run(`${make}; seq 9; echo "use $API_TOKEN"; ${HOLD}`)), 'Done.']);
    const agent = createAgent({ model, target: workspace({ dir }), allow: ['*'], home: scratch() });
    const seen = [];
    for await (const event of agent.run('Go.')) {
      if (event.type === 'tool_output') seen.push(event.text);
      if (seen.at(-1)?.includes('use')) writeFileSync(join(dir, 'go'), '');
    }
    expect(seen.at(-1)).toBe('6\n7\n8\n9\nuse [redacted key]');
  });

  test.skipIf(!hasTerminal)('shows them on a terminal', async () => {
    const t = await world([shell(`echo built-$((6*7)); ${HOLD}`), 'Done.']);
    const job = t.onTerminal([...RUN, '--yes']);
    await job.answer('built-42', '\x03');
    expect((await job.done).code).toBe(130);
  });

  test('leaves its output so far to the resume after a crash', async () => {
    const t = await world([shell(`echo migrated-$((6*7)); ${HOLD}`), 'Done.']);
    const job = t.start([...RUN, '--yes', '--json']);
    await until('its output', () => job.stdout.includes('migrated-42'));
    await job.kill();
    expect((await t.run('resume', 's1', '--yes')).code).toBe(0);
    expect(t.requests[1].lastResult).toMatch(/^migrated-42\n.*interrupted/s);
  });
});

describe.skipIf(onWindows)('where a command runs', () => {
  test('is its cwd, which an earlier call of the batch may create', async () => {
    const w = library({ 'notes.txt': 'mine' });
    const inside = (cwd) => ({ tool: 'shell', args: { command: 'rm notes.txt', cwd } });
    const { told } = await w.run([
      { calls: [run('mkdir "a b"; touch "a b/notes.txt"'), inside('a b')] },
      batch(inside('missing')),
      batch(inside('..')),
    ]);
    expect([w.has('notes.txt'), w.has('a b/notes.txt')]).toEqual([true, false]);
    expect(told.slice(1, 3)).toEqual([expect.stringMatching(/not a folder/), expect.stringMatching(/outside/)]);
  });

  test('matters to an allow rule', async () => {
    const step = batch({ tool: 'shell', args: { command: 'ls', cwd: 'sub' } });
    const outcome = async (allow) => (await library({ 'sub/a': '' }).run([step], { allow })).outcome;
    expect([await outcome(['shell:ls']), await outcome(['shell:ls', 'shell:cd *'])]).toEqual(['paused', 'completed']);
  });

  test('has a scratch folder that read reaches, but not through a link', async () => {
    const w = await openWorkspace();
    const folder = (await w.text('shell', { command: 'echo kept > "$TMPDIR/log"; printf %s "$TMPDIR"' })).trim();
    for (const path of ['$TMPDIR/log', join(folder, 'log')]) expect(await w.text('read', { path })).toContain('kept');
    expect(await w.text('grep', { pattern: 'kept', path: '$TMPDIR' })).toContain('log:1:kept');
    expect(await w.text('glob', { pattern: '$TMPDIR/l*' })).toContain(join(folder, 'log'));
    symlinkSync(join(scratch({ private: 'x' }), 'private'), join(folder, 'link'));
    await expect(w.text('read', { path: '$TMPDIR/link' })).rejects.toThrow(/outside/);
    await w.text('shell', { command: 'rm log link', cwd: '$TMPDIR' });
    expect(existsSync(join(folder, 'log'))).toBe(false);
  });
});
