import { writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { KEY, onWindows, openWorkspace, utf16 } from './support.ts';

const TREE = {
  '.gitignore': 'dist/\n*.log\n',
  '.github/ci.ts': 'needle',
  'b.ts': 'hay\r\nneedle\r\n',
  'debug.log': 'needle',
  'dist/out.ts': 'needle',
  'src/[id]/page.ts': '',
  'src/a.ts': 'a needle',
  'src/a.tsx': '',
  'vendor/.git/config.ts': 'needle',
};

describe.each([
  ['a repository', { ...TREE, '.git/HEAD': 'needle' }],
  ['a plain folder', TREE],
])('in %s', (_, files) => {
  test('glob and grep find dotfiles, in order, but nothing ignored or under .git', async () => {
    const w = await openWorkspace(files);
    expect(await w.text('glob', { pattern: '*.{ts,log}' })).toBe('.github/ci.ts\nb.ts\nsrc/[id]/page.ts\nsrc/a.ts');
    expect(await w.text('grep', { pattern: 'ne+dle' })).toBe(
      '.github/ci.ts:1:needle\nb.ts:2:needle\nsrc/a.ts:1:a needle',
    );
  });

  test('what is ignored is found when it is named', async () => {
    const w = await openWorkspace(files);
    expect(await w.text('glob', { pattern: 'dist/*' })).toBe('dist/out.ts');
    expect(await w.text('grep', { pattern: 'needle', path: 'debug.log' })).toBe('debug.log:1:needle');
  });
});

test('a glob starts at path, at the workspace or at an absolute folder', async () => {
  const w = await openWorkspace(TREE);
  const found = (pattern, path) => w.text('glob', { pattern, path });
  expect(await found('./*.ts')).toBe('b.ts');
  expect(await found('*.tsx', 'src')).toBe('src/a.tsx');
  expect(await found('src/[id]/*.ts')).toBe('src/[id]/page.ts');
  expect(await found('.github/')).toBe('.github/ci.ts');
  expect(await found(`${w.dir}/src/a.ts`)).toBe('src/a.ts');
  expect(await found('nowhere/*')).toMatch(/^No files/);
  await expect(found('*', 'b.ts')).rejects.toThrow(/not a folder/);
  await expect(found('*a'.repeat(20))).rejects.toThrow(/stars at most/);
});

test("patterns and paths that look like flags stay text, and the user's ripgrep settings don't count", async () => {
  vi.stubEnv('RIPGREP_CONFIG_PATH', `${scratch({ rc: '--invert-match' })}/rc`);
  onTestFinished(() => vi.unstubAllEnvs());
  const w = await openWorkspace({ '--help': 'use --version\nother', '-': 'dash' });
  expect(await w.text('grep', { pattern: '--version', path: '--help' })).toBe('--help:1:use --version');
  expect(await w.text('grep', { pattern: 'dash', path: '-' })).toBe('-:1:dash');
  expect(await w.text('glob', { pattern: '--h*' })).toBe('--help');
});

test('grep reads UTF-16, ends lines at CRLF, takes look-arounds and explains a bad pattern', async () => {
  const w = await openWorkspace({ f: utf16('café\r\n') });
  expect(await w.text('grep', { pattern: '(?<=caf)é$' })).toBe('f:1:café');
  await expect(w.call('grep', { pattern: 'f(' })).rejects.toThrow(/unclosed group/);
  await expect(w.call('grep', { pattern: 'x', path: 'gone' })).rejects.toThrow(/doesn't exist/);
});

test('grep shows a long line around its match, with no half of a key', async () => {
  const w = await openWorkspace({ f: `${'é'.repeat(50_000)}needle${'x'.repeat(375)}${KEY}${'x'.repeat(999)}` });
  expect(await w.text('grep', { pattern: 'needle' })).toMatch(/^f:1:…é{100}needlex+\[redacted key\]x+…$/);
});

test('a flood of results is cut, and says so', async () => {
  const files = Object.fromEntries(Array.from({ length: 1100 }, (_, n) => [`f${n}`, `${'hit '.repeat(30)}\n`]));
  const w = await openWorkspace(files);
  for (const text of [await w.text('glob', { pattern: '*' }), await w.text('grep', { pattern: 'hit' })]) {
    expect(text).toMatch(/^f0\b.*\[Only the first \d+ are shown/s);
    expect(text.length).toBeLessThan(30_000);
  }
});

test('parentheses and brackets in a glob match folders of that name', async () => {
  const pages = ['app/(shop)/[...slug]/page.tsx', 'app/(shop)/[sku]/page.tsx', 'app/@modal/(.)photo/[[...all]]/p.tsx'];
  const w = await openWorkspace(Object.fromEntries([...pages, 'app/shop/a.tsx', 'a.js'].map((name) => [name, 'x'])));
  const found = (pattern) => w.text('glob', { pattern });
  for (const page of pages) expect([await found(page), await found(`**/${page}`)]).toEqual([page, page]);
  for (const pattern of ['app/(shop)/**/*.tsx', '**/(shop)/**', 'app/\\(shop\\)/**', 'app/{(shop),(none)}/**']) {
    expect(await found(pattern)).toBe(pages.slice(0, 2).join('\n'));
  }
  expect(await found('[ab].@(js|tsx)')).toBe('a.js\napp/shop/a.tsx');
  expect(await w.text('grep', { pattern: 'x', glob: 'app/(shop)/[sku]/*' })).toBe(`${pages[1]}:1:x`);
});

test("grep's options", async () => {
  const w = await openWorkspace({ ...TREE, 'src/c.md': 'one\n2:above\nNeedle\nbelow\nfive\n' });
  const found = (options) => w.text('grep', { pattern: 'needle', ...options });
  expect(await found({ ignore_case: true, context: 1, glob: '*.md' })).toBe(
    'src/c.md-2-2:above\nsrc/c.md:3:Needle\nsrc/c.md-4-below',
  );
  expect(await found({ files_only: true, glob: '*.{ts,log}' })).toBe('.github/ci.ts\nb.ts\nsrc/a.ts');
  expect(await found({ files_only: true, glob: '*.log, *.ts' })).toBe('.github/ci.ts\nb.ts\nsrc/a.ts');
  expect(await found({ files_only: true, glob: '!src/' })).toBe('.github/ci.ts\nb.ts');
  expect(await found({ files_only: true, path: 'src', glob: 'src/*.ts' })).toBe('src/a.ts');
});

test('an empty folder has no files and no matches, and nothing else is said', async () => {
  const w = await openWorkspace({});
  expect(await w.text('glob', { pattern: '*' })).toMatch(/^No files.*$/);
  expect(await w.text('grep', { pattern: 'x' })).toMatch(/^No matches.*$/);
});

test.skipIf(onWindows).each(['kill -9 $$', "printf './f\\0'; exit 101"])(
  'a ripgrep that dies is an error: %s',
  async (end) => {
    const rgPath = `${scratch()}/rg`;
    writeFileSync(rgPath, `#!/bin/sh\n${end}\n`, { mode: 0o755 });
    vi.doMock('@vscode/ripgrep', () => ({ rgPath }));
    onTestFinished(() => vi.doUnmock('@vscode/ripgrep'));
    const w = await openWorkspace({ f: 'x' });
    for (const tool of ['grep', 'glob']) await expect(w.call(tool, { pattern: 'f' })).rejects.toThrow(/search failed/);
  },
);

test('grep takes a list or a folder as its glob, and says when it could have found nothing', async () => {
  const w = await openWorkspace({ 'src/a.ts': 'x\ny', 'src/b.tsx': 'x', 'c.py': 'x' });
  for (const glob of ['src/*.ts,src/*.tsx', 'a.ts, b.tsx', '*.ts *.tsx', 'src']) {
    expect(await w.text('grep', { pattern: 'x', glob, files_only: true })).toBe('src/a.ts\nsrc/b.tsx');
  }
  expect(await w.text('grep', { pattern: 'x', glob: '*.go' })).toMatch(/^Nothing was searched/);
  expect(await w.text('grep', { pattern: 'x\\ny' })).toContain('line by line');
  expect(await w.text('grep', { pattern: 'z[^\\n]\\\\n', glob: '*.py' })).toMatch(/^No matches/);
});

test('the rules of a huge ignore file are refused', async () => {
  const w = await openWorkspace({ '.gitignore': `a.ts\n${'#'.repeat(2 ** 20)}\n`, 'src/a.ts': '' });
  expect(await w.text('glob', { pattern: 'src/*.ts' })).toBe('src/a.ts');
});
