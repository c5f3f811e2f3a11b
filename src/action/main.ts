// The script of action.yml: runs one task in a GitHub Actions job, and reports it in the job's summary and outputs.

import { randomUUID } from 'node:crypto';
import { appendFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { RunEvent, RunResult } from '../core/run-events.ts';
import { localExecutor } from '../exec/local.ts';
import { repositoryRootOf } from '../system/paths.ts';
import { escapeControls } from '../util/text.ts';
import { summaryOf, summaryOfRefusal } from './summary.ts';

type Finished = { code: number; stdout: string; stderr: string };
type Inputs = Record<string, string | undefined>;

const BELAY = fileURLToPath(new URL('belay.js', import.meta.url));
const STOP_MS = 5000;
const { BELAY_ACTION_INPUTS, GITHUB_OUTPUT, GITHUB_STEP_SUMMARY, ...env } = process.env;

class Refusal extends Error {}

function flagsOf(inputs: Inputs): string[] {
  const given = (name: string): string => inputs[name]?.trim() ?? '';
  // The runner doesn't enforce `required`, and without a check a run could succeed unchecked.
  const missing = ['task', 'verify'].find((name) => !given(name));
  if (missing) throw new Refusal(`The input "${missing}" is empty. Give it under "with".`);
  const isOn = (name: string): boolean => {
    if (/^(true|false|)$/i.test(given(name))) return given(name).toLowerCase() === 'true';
    throw new Refusal(`The input "${name}" is true or false, not ${JSON.stringify(given(name))}.`);
  };
  const linesOf = (name: string): string[] => given(name).match(/\S(?:.*\S)?/g) ?? [];
  // As in a step's `run`, a line or a part of a pipe that fails is a failure.
  const verify = /[\n|;]/.test(given('verify')) ? `set -eo pipefail\n${given('verify')}` : given('verify');
  return [
    `--verify=${verify}`,
    ...['model', 'max-steps', 'max-cost', 'deadline'].filter(given).map((name) => `--${name}=${given(name)}`),
    ...['protect', 'allow-host'].flatMap((name) => linesOf(name).map((line) => `--${name}=${line}`)),
    ...['allow-check-changes', 'trust'].filter(isOn).map((name) => `--${name}`),
  ];
}

async function belay(args: string[], stdin = '', { isLogged = false } = {}): Promise<Finished> {
  const output = { stdout: '', stderr: '' };
  const child = await localExecutor.start({
    file: process.execPath,
    args: [BELAY, ...args],
    cwd: process.cwd(),
    env,
    stdin,
    mark: randomUUID(),
    onStdout: (text) => {
      output.stdout += text;
      if (isLogged) process.stdout.write(text);
    },
    onStderr: (text) => {
      output.stderr += text;
      process.stdout.write(text);
    },
  });
  // A cancelled job signals only this process.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => child.kill(STOP_MS));
  const [code] = await Promise.all([child.exited, child.closed]);
  return { code: code ?? 1, ...output };
}

async function run(inputs: Inputs): Promise<number> {
  const flags = flagsOf(inputs);
  // A task that begins with a slash would call a command file.
  const task = (inputs.task ?? '').replace(/^\s*(?=\/)/, 'The task:\n\n');
  const args = ['run', '-', '--json', '--sandbox=always', '--no-ask', ...flags];
  const { code, stdout, stderr } = await belay(args, task, { isLogged: true });
  const lines = stdout.split('\n').slice(0, -1);
  const events = lines.map((line) => JSON.parse(line) as RunEvent | RunResult);
  const result = events.find((event) => event.type === 'result');
  if (!result)
    throw new Refusal(
      stderr.trim().replaceAll('run once with --trust', 'set the input "trust"') ||
        `Belay ended with exit code ${code}, and gave no result.`,
    );

  const diff = result.changed.length > 0 ? await belay(['diff', result.session]) : undefined;
  const patch = diff ? join(env.RUNNER_TEMP ?? tmpdir(), `belay-${result.session}.patch`) : '';
  if (diff) writeFileSync(patch, fromRepositoryRoot(diff.stdout));
  const warnings = [...result.warnings, ...(diff?.stderr.trim() ? [diff.stderr.trim()] : [])];
  report(summaryOf({ ...result, warnings }, inputs.verify ?? '', diff?.stdout ?? ''), {
    outcome: result.outcome,
    reason: result.reason ?? '',
    verified: String(result.verified),
    changed: String(result.changed.length > 0),
    answer: result.text,
    patch,
    session: result.session,
  });
  // A belay.json can switch on plan mode, in which a run completes without its check.
  return code || Number(!result.verified);
}

/** `git apply` takes a patch's paths from the repository's root, and silently skips those outside its own folder. */
function fromRepositoryRoot(diff: string): string {
  const prefix = relative(repositoryRootOf(process.cwd()) ?? '.', '.');
  if (!prefix) return diff;
  return diff.replace(/^diff --git .*(?:\n(?!@@ |diff --git ).*)*/gm, (header) =>
    header
      .replace(/^(diff --git "?a\/)(.*)( "?b\/)(?=\2$)/m, (_, a, name, b) => `${a}${prefix}/${name}${b}${prefix}/`)
      .replace(/^(?:--- "?a|\+\+\+ "?b)\//gm, (start) => `${start}${prefix}/`),
  );
}

function report(summary: string, outputs: Record<string, string>): void {
  // No text can guess a random delimiter, so none can end its own value and set another.
  const end = randomUUID();
  const assignments = Object.entries(outputs).map(([name, value]) => `${name}<<${end}\n${value}\n${end}\n`);
  if (GITHUB_OUTPUT) appendFileSync(GITHUB_OUTPUT, assignments.join(''));
  if (GITHUB_STEP_SUMMARY) appendFileSync(GITHUB_STEP_SUMMARY, summary);
}

// The runner obeys commands in the log, such as `::add-mask::`, and the log quotes the task and the model.
const resume = randomUUID();
console.log(`::stop-commands::${resume}`);
try {
  process.exitCode = await run(JSON.parse(BELAY_ACTION_INPUTS ?? '{}'));
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  console.log(escapeControls(error.message));
  report(summaryOfRefusal(error.message), { outcome: 'refused', verified: 'false', changed: 'false' });
  process.exitCode = 2;
} finally {
  console.log(`::${resume}::`);
}
