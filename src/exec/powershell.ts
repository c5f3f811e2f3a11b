// How a command line is handed to PowerShell: 7 where it is installed, and else the 5.1 that comes with Windows.

import { join } from 'node:path';
import { findProgram } from './environment.ts';

/** Scripts, since PowerShell mangles quotes in arguments. The first one is run, and calls the second. */
export const POWERSHELL_FLAGS = ['-NoLogo', '-NoProfile', '-NonInteractive', '-ExecutionPolicy', 'Bypass', '-File'];

/** Without it, 5.1 doesn't read a script as UTF-8. */
const BOM = '\ufeff';

/**
 * Follows the command, and exits as its last statement did. Before 7.2, a program that writes to a redirected stderr
 * counts as failed whatever its exit code, so that kind of error is passed over. The `;` keeps an unfinished command
 * from taking these lines as its rest.
 */
const EXIT_AS_LAST_STATEMENT = `;
if ($?) { exit 0 }
if (Test-Path variable:LASTEXITCODE) {
  if ($LASTEXITCODE) { exit $LASTEXITCODE }
  if ($Error.Count -and $Error[0].FullyQualifiedErrorId -like 'NativeCommandError*') { exit 0 }
}
exit 1`;

export function powerShellProgram(): string {
  const system = process.env.SystemRoot ?? 'C:\\Windows';
  return findProgram('pwsh') ?? join(system, 'System32', 'WindowsPowerShell', 'v1.0', 'powershell.exe');
}

/** The version, and what a model has to know of it. */
export function describePowerShell(): string {
  return findProgram('pwsh')
    ? 'PowerShell 7'
    : 'Windows PowerShell 5.1. It has no && or ||: write `a; if ($?) { b }`. Leave out 2>&1, as you get both streams';
}

/**
 * By file name. The command has a script to itself, so that `using` can come first and errors quote only its own lines.
 * `Out-Default` prints a table that is still waiting for more rows, which an `exit` would drop.
 */
export function powerShellScripts(line: string): Record<string, string> {
  // A script that names $input takes all of stdin, and leaves none for the programs that it starts.
  const input = /\$input\b/i.test(line) ? '$input | ' : '';
  return {
    'run.ps1': `${BOM}$global:ProgressPreference = 'SilentlyContinue'
$global:OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new()
${input}& (Join-Path $PSScriptRoot command.ps1) | Out-Default
if ($?) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }
`,
    'command.ps1': `${BOM}${line}\n\n${EXIT_AS_LAST_STATEMENT}\n`,
  };
}
