import {
  chmodSync,
  existsSync,
  linkSync,
  lstatSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { REDACTED } from '../../src/core/redaction.ts';
import { KEY, latin1, onWindows, openWorkspace, utf16 } from './support.ts';

describe('edit keeps every byte that it was not asked to change', () => {
  test.each([
    ['CRLF', 'one\r\ntwo\r\nthree\r\n', 'one\ntwo', 'one\n2\n2.5', 'one\r\n2\r\n2.5\r\nthree\r\n'],
    ['CRLF, for lines added within a line', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
    ['CRLF, for a match that starts with a line end', 'a\r\nb\r\n', '\nb', '', 'a\r\n'],
    ['LF, though the model sent CRLF', 'a\nb\n', 'a\r\nb', 'a\r\nc', 'a\nc\n'],
    ['CR alone', 'a\rb\rc\r', 'a\nb', 'a\nx\ny', 'a\rx\ry\rc\r'],
    ['mixed line ends', 'a\r\nb\nc\r\nd\n', 'a\nb\nc\nd', 'a\nB\nc\nD', 'a\r\nB\nc\r\nD\n'],
    ['mixed line ends, around a new line', 'a\nb\r\nc\nd', 'a\nb\nc\n', 'a\nnew\nb\nc\n', 'a\nnew\nb\r\nc\nd'],
    ['a BOM, tabs and trailing spaces', '\ufeffcafé\n\told  \n', 'old', 'new', '\ufeffcafé\n\tnew  \n'],
    ['UTF-16 LE', utf16('old ü 😀\r\n'), 'old', 'né', utf16('né ü 😀\r\n')],
    ['UTF-16 BE', utf16('old ü\n').swap16(), 'old', 'né', utf16('né ü\n').swap16()],
    ['Windows-1252', latin1('caf\xe9 \x81 old\n'), 'café', 'thé', latin1('th\xe9 \x81 old\n')],
    ['Shift JIS', latin1('\x93\xfa\x96\x7b old'), 'old', 'new', latin1('\x93\xfa\x96\x7b new')],
    [
      'a stray byte in UTF-8',
      latin1('\xc3\xa9 \xff old'),
      'old',
      'é💩',
      latin1('\xc3\xa9 \xff \xc3\xa9\xf0\x9f\x92\xa9'),
    ],
    ['dollar signs', 'x = old', 'old', "$& $1 $$ $'", "x = $& $1 $$ $'"],
  ])('%s', async (_, before, old, replacement, after) => {
    const w = await openWorkspace({ f: before });
    await w.edit('f', old, replacement);
    expect(w.bytes('f').toString('hex')).toBe(Buffer.from(after).toString('hex'));
  });

  test('whatever bytes lie around the match', async () => {
    const w = await openWorkspace();
    const piece = fc.oneof(
      fc.integer({ min: 0x80, max: 0xfd }).map((byte) => Buffer.of(byte)),
      fc.constantFrom('\r\n', '\n', '\r', '\t', 'é', '😀', '\ufeff', 'x').map((text) => Buffer.from(text)),
    );
    const bytes = fc.array(piece).map((pieces) => Buffer.concat(pieces));
    const around = fc.asyncProperty(bytes, bytes, async (before, after) => {
      // A letter, unlike a quote, could be the second byte of a double-byte character.
      writeFileSync(w.path('f'), Buffer.concat([before, Buffer.from('"OLD'), after]));
      await w.edit('f', 'OLD', 'NEWER');
      expect(w.bytes('f')).toEqual(Buffer.concat([before, Buffer.from('"NEWER'), after]));
    });
    await fc.assert(around, { seed: 1, numRuns: 60 });
  });

  test.skipIf(onWindows)('the mode, symbolic links and hard links', async () => {
    const w = await openWorkspace({ 'run.sh': 'echo one', shared: 'one, at length' });
    chmodSync(w.path('run.sh'), 0o751);
    symlinkSync('run.sh', w.path('link'));
    linkSync(w.path('shared'), w.path('twin'));
    await w.edit('link', 'one', 'two');
    await w.edit('shared', 'one, at length', 'two');
    expect([w.read('run.sh'), w.read('twin')]).toEqual(['echo two', 'two']);
    expect(statSync(w.path('run.sh')).mode & 0o777).toBe(0o751);
    expect(lstatSync(w.path('link')).isSymbolicLink()).toBe(true);
    expect(readdirSync(w.dir).sort()).toEqual(['link', 'run.sh', 'shared', 'twin']);
  });
});

describe('edit', () => {
  test('replaces every match with replace_all, each with the end of its own line', async () => {
    const w = await openWorkspace({ f: 'x\r\nx\nx' });
    const { text, diff } = await w.edit('f', 'x', 'y\nz', { replace_all: true });
    expect(w.read('f')).toBe('y\r\nz\r\ny\nz\ny\nz');
    expect(text).toContain('3 replacements, at lines 1, 2, 3');
    expect(diff).toMatch(/^--- a\/f\n\+\+\+ b\/f\n@@.*^-x$.*^\+y$/ms);
  });

  test.each([
    ['several matches', 'x = 1\ny\nx = 1\n', 'x = 1', /2 times in f \(lines 1, 3\)/],
    ['matches that differ in their line ends', 'a\nb a\r\nb', 'a\nb', /2 times/],
    ['matches that overlap', 'aaa', 'aa', /2 times/],
    ['more than a million matches', 'a'.repeat(1_000_001), 'a', /limit of 1000000/],
    ['an empty old_string', 'a', '', /is empty/],
    ['a change that is none', 'new €→', 'new €→', /are the same/],
    ['a binary file', 'a\0b', 'a', /binary/],
    ['UTF-16 that ends in half a character', Buffer.concat([utf16('a'), Buffer.of(1)]), 'a', /damaged/],
    ['a character that the encoding lacks', latin1('caf\xe9'), 'caf', /"→" can't be stored/],
    [
      'a miss, showing the nearest lines',
      'top\nif (a) {\n\tgo(); \n}\n',
      'if (a) {\n  go();',
      /\n2\tif·\(a\)·\{\n3\t→go\(\);·$/,
    ],
    [
      'a miss by a letter or an odd space',
      'top\nconst\u00a0total = 1;\n',
      'const totals = 1;',
      /2\tconst<U\+00A0>total/,
    ],
    ['a miss with nothing like it', 'alpha\n'.repeat(200), 'zzzzzz', /No similar text was found: read the file again/],
    ['the same in a short file', 'alpha\n', 'zzzzzz', /No similar text was found. The whole file is:\nalpha/],
    ['a match within the placeholder for a key', `key=${KEY}`, 'redacted', /stands for a secret/],
  ])('refuses %s', async (_, content, old, message) => {
    const w = await openWorkspace({ f: content });
    await expect(w.edit('f', old, 'new €→')).rejects.toThrow(message);
    expect(w.bytes('f').equals(Buffer.from(content))).toBe(true);
  });

  test('refuses a file that is missing, read-only or too large, and a result that would be too large', async () => {
    const w = await openWorkspace({ locked: 'a', huge: 'a', many: 'a'.repeat(100_000) });
    chmodSync(w.path('locked'), 0o444);
    truncateSync(w.path('huge'), 21 * 1024 * 1024);
    await expect(w.edit('gone', 'a', 'b')).rejects.toThrow(/gone doesn't exist/);
    await expect(w.edit('locked', 'a', 'b')).rejects.toThrow(/read-only/);
    await expect(w.edit('huge', 'a', 'b')).rejects.toThrow(/20 MB/);
    await expect(w.edit('many', 'a', 'b'.repeat(100_000), { replace_all: true })).rejects.toThrow(/20 MB/);
  });

  test('can be judged before an earlier call has made its file', async () => {
    const w = await openWorkspace();
    const { assessment } = await w.prepare('edit', {
      path: 'a/b.js',
      old_string: 'a',
      new_string: 'b',
      allow_errors: true,
    });
    const edits = { paths: [w.path('a/b.js')], allowErrors: true };
    expect(assessment).toEqual({
      effect: 'idempotent',
      summary: 'a/b.js',
      subjects: ['a/b.js'],
      edits,
      notesFirst: true,
    });
  });
});

describe('write', () => {
  test.each([
    ['CRLF and a BOM', '\ufeffa\r\n', 'b\nc\n', '\ufeffb\r\nc\r\n'],
    ['one BOM, where the content has one too', '\ufeffa', '\ufeffb', '\ufeffb'],
    ['UTF-16', utf16('a\r\n'), 'é\n', utf16('é\r\n')],
    ['a legacy encoding', latin1('\xe9\n'), 'a é\n', latin1('a \xe9\n')],
    ['the ends of mixed lines that stay', 'a\r\nb\nc\r\nd\n', 'top\na\nb\nc\n', 'top\r\na\r\nb\nc\r\n'],
  ])('keeps %s', async (_, before, content, after) => {
    const w = await openWorkspace({ f: before });
    await w.call('write', { path: 'f', content });
    expect(w.bytes('f')).toEqual(Buffer.from(after));
  });

  test('makes folders, and writes a new file exactly as given', async () => {
    const w = await openWorkspace();
    const path = `a/b/${'n'.repeat(250)}`;
    await w.call('write', { path, content: 'one\r\ntwo\n' });
    expect(w.read(path)).toBe('one\r\ntwo\n');
  });

  test('refuses a file that changed since the agent saw it, until it is read again', async () => {
    const w = await openWorkspace({ f: 'first' });
    await w.call('write', { path: 'f', content: 'mine' });
    writeFileSync(w.path('f'), 'mine and theirs');
    await w.edit('f', 'mine', 'ours');
    await expect(w.call('write', { path: 'f', content: 'x' })).rejects.toThrow(/changed since you last saw it/);
    expect(w.read('f')).toBe('ours and theirs');
    await w.call('read', { path: 'f' });
    await w.edit('f', 'ours', 'all');
    await w.call('write', { path: 'f', content: 'x' });
    expect(w.read('f')).toBe('x');
  });

  test('takes a file for seen again only once all of it was asked for', async () => {
    const w = await openWorkspace({ f: '1\n2\n' });
    await w.call('read', { path: 'f', limit: 1 });
    writeFileSync(w.path('f'), '1\n2\ntheirs\n');
    for (const part of [{ limit: 2 }, { offset: 2 }]) {
      await w.call('read', { path: 'f', ...part });
      await expect(w.call('write', { path: 'f', content: 'x' })).rejects.toThrow(/with no offset or limit/);
    }
    await w.call('read', { path: 'f', limit: 3 });
    await w.call('write', { path: 'f', content: 'x' });
    expect(w.read('f')).toBe('x');
  });

  test('refuses a file that is saved while the note goes to disk', async () => {
    const w = await openWorkspace({ f: 'first' });
    const note = async () => writeFileSync(w.path('f'), 'theirs');
    await expect(w.call('write', { path: 'f', content: 'x' }, { note })).rejects.toThrow(/changed since/);
    expect(w.read('f')).toBe('theirs');
  });

  test('never puts the placeholder in the place of a real key', async () => {
    const w = await openWorkspace({ '.env': `KEY=${KEY}\n` });
    await w.call('write', { path: '.env', content: `KEY=${REDACTED}\nB=2\n` });
    await w.edit('.env', 'KEY=', 'A=1\nKEY=');
    expect(w.read('.env')).toBe(`A=1\nKEY=${KEY}\nB=2\n`);
  });

  test.each([
    ['dir', /is a folder/],
    ['new/', /names no file/],
    ['', /names no file/],
    ['dir/f/under', /a file, not a folder/],
    ['a\0b', /NUL/],
    ['n'.repeat(300), /too long/],
  ])('explains why path %# will not do', async (path, message) => {
    const w = await openWorkspace({ 'dir/f': '' });
    await expect(w.call('write', { path, content: 'x' })).rejects.toThrow(message);
  });
});

describe('after a crash', () => {
  const args = { path: 'f', old_string: 'a', new_string: 'aa' };
  const DEAD_WRITERS_DRAFT = '.belay-999999999-0123456789ab.tmp';

  async function crashedAfterTheNote() {
    const w = await openWorkspace({ f: 'a' });
    const notes = [];
    const note = async (value) => {
      notes.push(value);
      throw new Error('crash');
    };
    await expect(w.call('edit', args, { note })).rejects.toThrow('crash');
    expect(w.read('f')).toBe('a');
    return { w, again: () => w.call('edit', args, { notes }) };
  }

  test('an edit is made exactly once, and its draft is removed', async () => {
    const { w, again } = await crashedAfterTheNote();
    writeFileSync(w.path(DEAD_WRITERS_DRAFT), 'a');
    const first = await again();
    expect((await again()).text).toBe(first.text);
    expect([w.read('f'), readdirSync(w.dir)]).toEqual(['aa', ['f']]);
  });

  test('a file that someone else has changed or removed is left alone', async () => {
    const { w, again } = await crashedAfterTheNote();
    writeFileSync(w.path('f'), 'a!');
    expect(await again()).toMatchObject({ status: 'interrupted', text: expect.stringContaining('something else') });
    expect(w.read('f')).toBe('a!');
    rmSync(w.path('f'));
    expect([(await again()).status, existsSync(w.path('f'))]).toEqual(['interrupted', false]);
  });

  test('a hard-linked file that was torn is finished from its draft', async () => {
    const { w, again } = await crashedAfterTheNote();
    linkSync(w.path('f'), w.path('twin'));
    writeFileSync(w.path(DEAD_WRITERS_DRAFT), 'aa');
    writeFileSync(w.path('f'), 'aa, and the old ending');
    await again();
    expect([w.read('twin'), readdirSync(w.dir).sort()]).toEqual(['aa', ['f', 'twin']]);
  });

  test("a draft doesn't overwrite what a person has saved since", async () => {
    const { w, again } = await crashedAfterTheNote();
    linkSync(w.path('f'), w.path('twin'));
    writeFileSync(w.path(DEAD_WRITERS_DRAFT), 'aa');
    writeFileSync(w.path('f'), 'theirs');
    expect([(await again()).status, w.read('f')]).toEqual(['interrupted', 'theirs']);
  });
});

const LONG = Array.from({ length: 30 }, (_, n) => `line(${n});\n`).join('');

test.each([
  '// ... rest of the file unchanged ...',
  '# ... existing code ...',
  '/* Other methods remain the same */',
  '<!-- rest of the file -->',
  '{/* … */}',
  '[Remaining sections unchanged]',
  '... (previous content) ...',
  'start(); // ... rest as before',
  '-- omitted for brevity',
  '// 其余代码保持不变',
  '/* (other rules stay as they are) */',
  '# other functions not shown',
  '// <snip>',
  '# Keep all existing routes below',
  'The rest of the document is unchanged.',
  '// остальной код без изменений',
  '# previous code here',
  '# f1 to f29: see before',
  '// el resto sigue igual',
  '...',
])('a change that puts "%s" in place of lines is refused', async (remark) => {
  const w = await openWorkspace({ f: LONG });
  await expect(w.call('write', { path: 'f', content: `line(0);\n${remark}\n` })).rejects.toThrow(
    /29 lines of f would be lost/,
  );
  await expect(w.edit('f', LONG, `line(0);\n${remark}\n`)).rejects.toThrow(/would be lost/);
  expect(w.read('f')).toBe(LONG);
  await w.edit('f', 'line(0);', `line(0);\n${remark}`);
  expect(w.read('f')).toContain(remark);
});

test.each([
  '...rest,',
  '[...existing, other]',
  '// Loading...',
  '// Skip the rest of the line',
  'log("the rest is unchanged");',
])('a rewrite may hold "%s"', async (line) => {
  const w = await openWorkspace({ f: LONG });
  await w.call('write', { path: 'f', content: line });
  expect(w.read('f')).toBe(line);
});

test('a miss over characters that look alike names them', async () => {
  const w = await openWorkspace({ f: 'one\nPress “Save” – now\nx - y\n', 'Mo\u0308bel/4\u202fPM.txt': '' });
  await expect(w.edit('f', '"Save" - now', 'x')).rejects.toThrow(
    /line 2 .* “ \(U\+201C\), ” \(U\+201D\), – \(U\+2013\)/,
  );
  await expect(w.edit('f', 'x − y', 'x')).rejects.toThrow(/Yours has − \(U\+2212\)/);
  await expect(w.call('read', { path: 'Mo\u0308bel/4 PM.txt' })).rejects.toThrow(/"4\\u202FPM.txt"/);
  await expect(w.edit('Mo\u0308bel/4 PM.txt', 'a', 'b')).rejects.toThrow(/U\+202F/);
  expect(await w.text('write', { path: 'Mo\u0308bel/4 PM.txt', content: '' })).toMatch(/^Created.*U\+202F/);
});

test('a file may shrink to new code with a comment, and the model is told by how much', async () => {
  const w = await openWorkspace({ f: LONG });
  const content = 'line(0);\n// One loop does it all.\nlines(1, 29);\n';
  expect(await w.text('write', { path: 'f', content })).toBe('Replaced f. It had 30 lines, and now has 3.');
});
