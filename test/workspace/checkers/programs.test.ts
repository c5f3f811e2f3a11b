// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the samples are other languages' text
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createRedactor } from '../../../src/core/redaction.ts';
import { findProgram } from '../../../src/exec/environment.ts';
import { scratch } from '../../support/scratch.ts';
import { brokenAt, checkFile, verdictOn } from './support.ts';

describe.skipIf(!findProgram('bash'))('shell', () => {
  test('a script is parsed, extglob included, and never run', async () => {
    const ran = join(scratch(), 'ran');
    expect(await verdictOn('a.sh', `touch '${ran}'\necho $(touch '${ran}') !(a|b)\n`)).toBe('fine');
    expect(existsSync(ran)).toBe(false);
  });

  test('an open block is broken, also before a last exit', async () => {
    expect(await checkFile('a.sh', '#!/bin/sh\nif a; then\n  b\nexit 0\n')).toMatchObject(brokenAt(4));
  });

  test.each([
    ['zsh', '#!/bin/zsh\nfor a (b c) d\n'],
    ['zsh without a shebang', 'for a in *(N.); { b }\nsetopt c\n'],
    ['Bats', '@test "a" {\n  b\n}\n'],
    ['an archive after exit', 'tail -n +3 "$0" | tar x\nexit 0\n)(*&\n'],
    ['Jinja', '{% for a in b() %}\necho {{ a }}\n{% endfor %}\n'],
  ])('%s is unknown', async (_, text) => expect(await verdictOn('a.sh', text)).toBe('unknown'));
});

describe.skipIf(!findProgram('gofmt'))('Go', () => {
  const BROKEN = 'package a\n\nfunc f() { g(1 2) }\n';

  test('syntax counts, and formatting and types do not', async () => {
    expect(await verdictOn('a.go', 'package a\nfunc   f( ) int {return missing}\n')).toBe('fine');
    expect(await checkFile('a.go', BROKEN, { cwd: scratch({ 'go.mod': 'go 1.11\n' }) })).toMatchObject(brokenAt(3));
  });

  test('a template, or a module for a newer Go, is unknown', async () => {
    expect(await verdictOn('a.go', 'package {{ .Name }}\n')).toBe('unknown');
    expect(await verdictOn('b/a.go', BROKEN, { cwd: scratch({ 'go.mod': 'go 1.999\n' }) })).toBe('unknown');
  });
});

describe.skipIf(!findProgram('glslangValidator'))('GLSL', () => {
  const shader = (body: string, top = '#version 330') => `${top}\nout vec4 color;\nvoid main() {\n${body}\n}\n`;

  test('a whole shader is checked', async () => {
    expect(await verdictOn('a.frag', shader('color = vec4(1.0);'))).toBe('fine');
    expect(await checkFile('a.frag', shader('color = vec4(1.0;'))).toMatchObject(brokenAt(4));
    expect(await checkFile('a.glsl', shader('float a = 1.0\nfloat b;'))).toMatchObject(brokenAt(5));
  });

  test.each([
    ['a lost operator after its own variable', shader('color other = vec4(1.0);'), 4],
    ['a doubled name', shader('vec2 uv uv;'), 4],
    ['a fault beside its own constant', shader('const float SCALE = 2.0;\ncolor SCALE;'), 5],
    ['a version without its #', shader('', 'version 330'), 1],
    ['a fault before an include', shader('', '#version 330\nfloat a = (;\n#include "light.glsl"'), 2],
  ])('%s is broken', async (_, text, line) => expect(await checkFile('a.frag', text)).toMatchObject(brokenAt(line)));

  test.each([
    ['its version in a comment', shader('Light a;', '// version 330')],
    ['a wrapper and an include', shader('', 'R"(\n#version 330\n#include "light.glsl"')],
    ["a host's macro after a type", shader('vec4 fast a;')],
    ["a host's macro after a name", shader('vec4 a UNUSED;')],
    ["a host's operator", shader('bool a, b;\na = a and b;')],
    ['no version', shader('color = TDOutputSwizzle(vec4(1.0));', '')],
    ['an include', shader('Light a;', '#version 330\n#include "light.glsl"')],
    ["a host's function", shader('color = TDOutputSwizzle(vec4(1.0));')],
    ["a host's type", shader('TDPhongResult a;')],
  ])('a shader with %s is unknown', async (_, text) => expect(await verdictOn('a.frag', text)).toBe('unknown'));
});

test('a language whose tool is not installed is unknown', async () => {
  vi.stubEnv('PATH', scratch());
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of ['a.sh', 'a.go', 'a.frag']) expect(await verdictOn(name, '#version 330\n(\n')).toBe('unknown');
});

describe.skipIf(process.platform === 'win32')("a user's command", () => {
  const LINT = 'if grep -Hn bad "$1"; then exit 1; fi';
  const using = (command: string) => ({ cwd: scratch({ 'lint.sh': LINT }), commands: { '*.js': command } });

  test('wins over the built-in checker, and names the real file each time', async () => {
    const options = using('sh lint.sh');
    expect(await verdictOn('src/a.js', '(((', options)).toBe('fine');
    expect(await checkFile('src/a.js', 'a\nbad()\n', options)).toEqual({
      verdict: 'broken',
      errors: [{ line: 2, message: 'bad()' }],
    });
    expect(await checkFile('src/a.js', '', using('echo no good: {}; false'))).toEqual({
      verdict: 'broken',
      errors: [{ message: 'no good: src/a.js' }],
    });
  });

  test.each(['sh lint.sh', 'sh lint.sh {}', 'sh lint.sh "{}"', "sh lint.sh '{}'"])(
    '`%s` gets any name as text',
    async (command) => {
      const options = using(command);
      expect(await checkFile('-a b\'"$(touch c)`touch d`$&.js', 'bad\n', options)).toMatchObject(brokenAt(1));
      expect(readdirSync(options.cwd)).toEqual(['lint.sh']);
    },
  );

  test('gets a copy of the same name, which is removed', async () => {
    const options = using('echo {} > seen');
    await checkFile('src/a.js', '', options);
    const copy = readFileSync(join(options.cwd, 'seen'), 'utf8').trim();
    expect([copy.endsWith('/a.js'), existsSync(copy)]).toEqual([true, false]);
  });

  test.each(['no-such-checker', './lint.sh', 'node missing.cjs', 'kill -9 $$ #', 'if (', ' '])(
    '`%s` gives no verdict',
    async (command) => {
      expect(await verdictOn('a.js', 'bad', using(command))).toBe('unknown');
    },
  );

  test('that hangs is ended, and gives no verdict', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'], shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const options = using('touch started; sleep 600; false');
    const verdict = verdictOn('a.js', '', options);
    await vi.waitUntil(() => existsSync(join(options.cwd, 'started')), { timeout: 20_000 });
    vi.advanceTimersByTime(30_000);
    expect(await verdict).toBe('unknown');
  });

  test("can't leak a provider key", async () => {
    const key = 'sk-0123456789abcdef';
    const result = await checkFile('a.js', key, { ...using('cat {}; false'), redactor: createRedactor([key]) });
    expect(result).toMatchObject({ errors: [{ message: '[redacted key]' }] });
  });
});
