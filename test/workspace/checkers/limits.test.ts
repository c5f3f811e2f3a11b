import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isCheckable } from '../../../src/workspace/checkers/check.ts';
import { brokenAt, checkFile, verdictOn } from './support.ts';

const NAMES = ['a.js', 'a.ts', 'a.json', 'a.yaml', 'a.toml', 'a.py'];

test.each([
  ['UTF-8 with a BOM', (text: string) => Buffer.from(`\ufeff${text}`)],
  ['UTF-16LE', (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le')],
  ['UTF-16BE', (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ['latin-1', (text: string) => Buffer.from(text, 'latin1')],
  ['CRLF', (text: string) => Buffer.from(text.replaceAll('\n', '\r\n'))],
])('a file in %s is read', async (_, encode) => {
  for (const name of ['a.js', 'a.py', 'package.json']) {
    expect(await verdictOn(name, encode('[\n"café"]\n'))).toBe('fine');
    expect(await checkFile(name, encode('["café",\n1 1]\n'))).toMatchObject(brokenAt(2));
  }
});

test('half of a Shift JIS character is not taken for a backslash', async () => {
  expect(await verdictOn('a.py', Buffer.from('a = "\x95\\"\n', 'latin1'))).toBe('unknown');
});

test('an empty file is broken only where strict JSON is required', async () => {
  for (const name of NAMES) expect(await verdictOn(name, '')).not.toBe('broken');
  expect(await checkFile('package.json', '')).toMatchObject(brokenAt(1));
});

test('a huge file is not checked', async () => {
  for (const name of NAMES) expect(await verdictOn(name, Buffer.alloc(6_000_000, '('))).toBe('unknown');
});

test.each(NAMES)('deep nesting in %s crashes nothing, and the next file is checked', async (name) => {
  const lead = name === 'a.toml' ? 'a = ' : '';
  expect(await verdictOn(name, `${lead}${'['.repeat(200_000)}${']'.repeat(200_000)}`)).not.toBe('broken');
  expect(await verdictOn(name, `${lead}${'['.repeat(200_000)}`)).toBe('unknown');
  expect(await verdictOn(name, `${lead}[1, 2`)).toBe('broken');
});

test('checks made at once each get their own answer', async () => {
  const lines = Array.from({ length: 20 }, (_, index) => index + 1);
  const verdicts = await Promise.all(lines.map((line) => checkFile('a.js', `${'\n'.repeat(line - 1)}f(;`)));
  expect(verdicts).toMatchObject(lines.map(brokenAt));
});

test('any text gets a verdict, and an error has a line in the file and a short message', async () => {
  const piece = fc.constantFrom(...'{}[]()<>%$#"\'`:=,-*&!|\\ \t\na1é😀', '{{', '}}', '{%', '%}', '---', ': ');
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...NAMES), fc.string({ unit: piece, maxLength: 30 }), async (name, text) => {
      const result = await checkFile(name, text);
      for (const { line, message } of result.verdict === 'broken' ? result.errors : []) {
        expect(line).toBeGreaterThan(0);
        expect(line).toBeLessThanOrEqual(text.split('\n').length);
        expect(message).toMatch(/^.{1,160}$/);
      }
    }),
    { seed: 1, numRuns: 600 },
  );
});

test('a name tells whether a file has a checker', () => {
  expect(['a.JS', 'b/a.yml', 'a.txt', 'a.js.map'].map((name) => isCheckable(name))).toEqual([true, true, false, false]);
  expect(['a/b.rb', 'db/a.sql', 'a.sql'].map((name) => isCheckable(name, { '*.rb': 'x', 'db/*': 'x' }))).toEqual([
    true,
    true,
    false,
  ]);
});
