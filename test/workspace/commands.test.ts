import { describe, expect, test } from 'vitest';
import * as powershell from '../../src/workspace/tools/shell-syntax/powershell.ts';
import { onWindows, openWorkspace } from './support.ts';

const FOR_EVER = Number.POSITIVE_INFINITY;

describe.skipIf(onWindows)('a bash command', () => {
  const assess = async (command) => (await (await openWorkspace()).prepare('shell', { command })).assessment;

  test.each([
    ['npm  test -- a', ['npm test -- a']],
    ['a && b || c; d | e |& f & g\nh', [...'abcdefgh']],
    ['npm test 2>&1 >/dev/null </dev/null # rm x', ['npm test']],
    ['echo "a; b" \'$(c)\' d\\;e $HOME *.js', ['echo "a; b" \'$(c)\' d\\;e $HOME *.js']],
    ['PATH=. npm test', ['PATH=. npm test']],
    ['npm test \\\n  --watch \\\n-u', ['npm test --watch -u']],
    ['npm test a#b; rm x', ['npm test a#b', 'rm x']],
    ['npm test # \\\nrm x', ['npm test', 'rm x']],
  ])('%j is matched as its simple commands', async (command, subjects) => {
    expect(await assess(command)).toMatchObject({ effect: 'once', needsApproval: true, subjects });
  });

  test.each([
    'npm test $(rm x)',
    'npm test "`rm x`"',
    'npm test "$\\\n(rm x)"',
    "npm test $\\\n'\\''; rm x #'",
    'npm test $\\\n{x@P}',
    'npm test <(rm x)',
    'npm test $((x))',
    'npm test $[x]',
    `npm test \${x@P}`,
    `npm test \${x:-$(rm x)}`,
    'npm test > x',
    'npm test >& x',
    'npm test 2>>x',
    'npm test < x',
    'npm test <<E\nx\nE',
    'npm test <<< x',
    '(npm test)',
    '{ npm test; }',
    'npm() { rm x; }; npm test',
    'if npm test; then rm x; fi',
    'npm test "open',
    'npm test \r rm x',
    "printf -v 'a[b[0]$(rm x)]' 1",
    '# nothing',
    `${'$('.repeat(9000)}x${')'.repeat(9000)}`,
  ])('%# does more than its words show, so it matches no pattern', async (command) => {
    expect((await assess(command)).subjects).toBeUndefined();
  });

  test.each([
    ['sleep 2; curl x; /bin/sleep 0.5', 2500],
    ['sleep 1m 5', 65_000],
    ['until test -e go; do sleep 1; done', FOR_EVER],
    ["timeout 60 bash -c 'while ! x; do sleep 1; done'", FOR_EVER],
    ['sleep $N', FOR_EVER],
    ['echo sleep 5', undefined],
    ['sleep 0', undefined],
    ['while x; do sleep 0; done', undefined],
    ['sleep 5 & echo started', undefined],
    ['cat <<E\nsleep 5\nE', undefined],
    ['true # sleep 5', undefined],
  ])('%j waits for %s ms', async (command, waitsMs) => {
    expect((await assess(command)).waitsMs).toBe(waitsMs);
  });
});

describe('a PowerShell command', () => {
  test.each([
    ['npm test 2>&1; git status | more', ['npm test', 'git status', 'more']],
    ['npm test "a b" >$null', ['npm test "a b"']],
    ['npm test "a; b"', undefined],
    ['npm test (rm x)', undefined],
    ['npm test > x', undefined],
    ['npm test & rm x', undefined],
  ])('%j is matched as %j', (command, subjects) => {
    expect(powershell.subjectsOf(command)).toEqual(subjects);
  });

  test.each([
    ['Start-Sleep -Seconds 2; start-sleep -m 50', 2050],
    ['while (-not (Test-Path go)) { sleep 1 }', FOR_EVER],
    ['echo "; Start-Sleep 5"', 0],
  ])('%j waits for %s ms', (command, ms) => {
    expect(powershell.sleepMsOf(command)).toBe(ms);
  });
});
