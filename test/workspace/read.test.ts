import { execFileSync } from 'node:child_process';
import { truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { KEY, latin1, onWindows, openWorkspace, utf16 } from './support.ts';

const PNG = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
);

test.each([
  ['a BOM and CRLF', '\ufeffé\r\nb\r\n', '1\té\n2\tb'],
  ['UTF-16', utf16('é\r\nb'), '1\té\n2\tb'],
  ['Windows-1252', latin1('\x93\xe9\x94'), '1\t“é”\n[Not UTF-8: shown as windows-1252, which is a guess.]'],
  ['UTF-8 with a stray byte', latin1('\xc3\xa9\xff'), '1\té\ufffd'],
  ['text that begins like an image', 'RIFF1234WEBP', '1\tRIFF1234WEBP'],
  ['an empty file', '', '[It is empty.]'],
  ['a binary file', 'a\0b', "f is a binary file of 3 bytes, and can't be shown as text."],
])('read shows %s', async (_, content, shown) => {
  const w = await openWorkspace({ f: content });
  expect(await w.text('read', { path: 'f' })).toBe(shown);
});

test('offset and limit pick lines, even as a small model sends them', async () => {
  const w = await openWorkspace({ f: 'a\nb\nc\n' });
  expect(await w.text('read', { path: 'f', offset: 2, limit: 1 })).toBe('2\tb\n[There is more. Go on with offset=3.]');
  expect(await w.text('read', { path: 'f', offset: '3', limit: null })).toBe('3\tc');
  expect(await w.text('read', { path: 'f', offset: 9 })).toContain('it has 3 lines');
  await expect(w.call('read', { path: 'f', limit: 'all' })).rejects.toThrow(/limit/);
});

test('the pages of a long file each fit a result, and together hold every line once', async () => {
  const lines = Array.from({ length: 3000 }, (_, n) => `line ${n} ${'x'.repeat(n % 70)}`);
  const w = await openWorkspace({ f: lines.join('\n') });
  const seen = [];
  for (let offset = 1; offset; ) {
    const page = await w.text('read', { path: 'f', offset });
    expect(page.length).toBeLessThan(30_000);
    seen.push(...page.match(/(?<=^\d+\t).*/gm));
    offset = Number(/offset=(\d+)/.exec(page)?.[1]);
  }
  expect(seen).toEqual(lines);
});

test('a huge line is cut between characters and after keys are hidden, and can be read on', async () => {
  const w = await openWorkspace({ f: `x${'😀'.repeat(6000)}end\n${'y'.repeat(9985)}${KEY}${'y'.repeat(99)}\nlast` });
  const page = await w.text('read', { path: 'f' });
  expect(page).not.toMatch(/\ufffd|sk-test/);
  expect(page).toMatch(/offset=1 column=10000\.\]\n.*\n3\tlast$/);
  expect(await w.text('read', { path: 'f', column: 10_000, limit: 1 })).toContain(`1\t${'😀'.repeat(1001)}end\n`);
});

test('a file over 20 MB is paged without being read whole', async () => {
  const w = await openWorkspace({ f: 'é is two bytes\r\n'.repeat(50_000) });
  truncateSync(w.path('f'), onWindows ? 2 ** 25 : 2 ** 33);
  const page = await w.text('read', { path: 'f', offset: 49_990, limit: 1 });
  expect(page).toBe('49990\té is two bytes\n[There is more. Go on with offset=49991.]');
});

test('an image comes back as an image, whatever its name, unless it is damaged', async () => {
  const w = await openWorkspace({ 'a.txt': PNG, 'b.png': PNG.subarray(0, 12) });
  expect((await w.call('read', { path: 'a.txt' })).images).toEqual([{ mediaType: 'image/png', bytes: PNG }]);
  await expect(w.call('read', { path: 'b.png' })).rejects.toThrow(/damaged/);
});

test('a folder is listed, and a missing file is named', async () => {
  const w = await openWorkspace({ 'src/b/c': '', 'src/a': '' });
  expect(await w.text('read', { path: 'src' })).toBe('src is a folder:\n1\ta\n2\tb/');
  await expect(w.call('read', { path: 'gone.txt' })).rejects.toThrow("Can't read gone.txt: it doesn't exist");
});

test.skipIf(onWindows)('no tool blocks on a pipe or a device', async () => {
  const w = await openWorkspace({}, { addDirs: ['/dev'] });
  execFileSync('mkfifo', [w.path('pipe')]);
  await expect(w.call('read', { path: 'pipe' })).rejects.toThrow(/is a pipe/);
  await expect(w.call('read', { path: '/dev/zero' })).rejects.toThrow(/is a device/);
  await expect(w.call('write', { path: 'pipe', content: 'x' })).rejects.toThrow(/is a pipe/);
  await expect(w.call('grep', { path: 'pipe', pattern: 'x' })).rejects.toThrow(/is a pipe/);
  expect(await w.text('grep', { pattern: 'x' })).toMatch(/^No matches/);
});

test('grep finds what read shows of a Windows-1252 file', async () => {
  const w = await openWorkspace({ old: Buffer.from('café\n', 'latin1') });
  expect(await w.text('read', { path: 'old' })).toContain('café');
  expect(await w.text('grep', { pattern: 'café' })).toBe('old:1:café');
});
