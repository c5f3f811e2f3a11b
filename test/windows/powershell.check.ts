// The PowerShell wrapper, on the `pwsh` that is on the PATH. The command line uses it only on Windows.
import { expect, test } from 'vitest';
import { createRedactor } from '../../src/core/redaction.ts';
import { localExecutor } from '../../src/exec/local.ts';
import { runPowerShell } from '../../src/exec/shell.ts';
import { scratch } from '../support/scratch.ts';

function run(line: string, stdin?: string) {
  const cwd = scratch();
  const env = { PATH: process.env.PATH, HOME: cwd, NO_COLOR: '1', TERM: 'dumb', POWERSHELL_TELEMETRY_OPTOUT: '1' };
  const limits = { timeoutMs: 100_000, signal: new AbortController().signal };
  return runPowerShell(line, {
    ...limits,
    cwd,
    env,
    stdin,
    executor: localExecutor,
    redactor: createRedactor([]),
    mark: 'check',
  });
}

/** What 5.1 leaves after a program has written to a redirected stderr: a failure, and an error with this id. */
const AS_IN_5_1 = 'Write-Error warned -ErrorId NativeCommandError';

test.each([
  ['node -e "console.error(`"warné`")" 2>&1', 0, 'warné'],
  [`node -e 0; ${AS_IN_5_1}`, 0, 'warned'],
  [`node -e "process.exit(2)"; ${AS_IN_5_1}`, 2, 'warned'],
  ['node -e 0; Get-Item missing', 1, 'missing'],
  ['[pscustomobject]@{ Row = 6 * 7 }; node -e "process.exit(3)"', 3, '42'],
  ['using namespace System.Text\n[StringBuilder]::new("built").ToString()', 0, 'built'],
  ['Get-Date |', 1, 'empty pipe'],
])('%s exits with %i', async (line, code, text) => {
  const { exitCode, output } = await run(line);
  expect([exitCode, output]).toEqual([code, expect.stringContaining(text)]);
  expect(output).not.toMatch(/ProgressPreference|LASTEXITCODE/);
});

test.each(['$input', 'node -e "process.stdin.pipe(process.stdout)"'])('%s gets the input', async (line) => {
  expect((await run(line, 'given\n')).output).toContain('given');
});
