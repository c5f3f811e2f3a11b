// Whether each checker really catches a broken file. One that doesn't leaves such edits standing.
import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createRedactor } from '../../core/redaction.ts';
import { KEY_VARIABLES } from '../../models/providers.ts';
import { childEnvironment, findProgram } from '../../system/shell-environment.ts';
import { checkSyntax } from '../../targets/workspace/checkers/check.ts';
import type { Diagnostic } from './finding.ts';

/** `program` is what the checker needs beside Belay. */
const SAMPLES: readonly { language: string; file: string; text: string; program?: string }[] = [
  { language: 'JavaScript', file: 'a.js', text: 'function f( {\n' },
  { language: 'TypeScript', file: 'a.ts', text: 'function f( {\n' },
  { language: 'JSON', file: 'a.json', text: '{"a": [1}\n' },
  { language: 'YAML', file: 'a.yaml', text: 'a: [1\nb: 2\n' },
  { language: 'TOML', file: 'a.toml', text: 'a = = 1\n' },
  { language: 'Python', file: 'a.py', text: 'def f(:\n    pass\n' },
  { language: 'shell', file: 'a.sh', text: 'if true; then\n', program: 'bash' },
  { language: 'Go', file: 'a.go', text: 'package a\nfunc f( {\n', program: 'gofmt' },
  { language: 'GLSL', file: 'a.frag', text: '#version 330\nvoid main() { (; }\n', program: 'glslangValidator' },
];

/** Words that begin a command without being a program. */
const SHELL_WORD = /^(cd|set|export|source|exec|command|eval|if|for|case|while|time|\.|[A-Z]\w*-[A-Z]\w*)$/;

export async function diagnoseCheckers(dir: string, commands: Record<string, string> = {}): Promise<Diagnostic[]> {
  const options = { cwd: tmpdir(), env: childEnvironment(KEY_VARIABLES), redactor: createRedactor([]) };
  const verdicts = await Promise.all(
    SAMPLES.map(({ file, text }) =>
      checkSyntax({ path: join(tmpdir(), file), relativePath: file, bytes: Buffer.from(text) }, options).catch(
        () => {},
      ),
    ),
  );
  const working = SAMPLES.filter((_, at) => verdicts[at]?.verdict === 'broken');
  const languages = working.map(({ language }) => language).join(', ') || 'no language';
  return [
    { area: 'checkers', state: 'ok', message: `Broken edits are caught in ${languages}.` },
    ...SAMPLES.filter((sample) => !working.includes(sample)).map(
      ({ language, program }): Diagnostic => ({
        area: 'checkers',
        state: program ? 'warning' : 'broken',
        message: `Broken ${language} is not caught.`,
        cure: program ? `If you edit ${language}, put ${program} on the PATH.` : 'Install Belay again.',
      }),
    ),
    ...Object.entries(commands).map(([glob, command]) => examineCommand(dir, glob, command)),
  ];
}

/** The command isn't run, as there is no telling what file it would take. */
function examineCommand(dir: string, glob: string, command: string): Diagnostic {
  const [, program] = /^\s*([\w./\\-]+)(?:\s|$)/.exec(command) ?? [];
  const isThere = (name: string): unknown => (/[\\/]/.test(name) ? existsSync(resolve(dir, name)) : findProgram(name));
  if (!program || SHELL_WORD.test(program) || isThere(program)) {
    return { area: 'checkers', state: 'ok', message: `${glob} has a checker of your own.` };
  }
  const cure = `Install ${program}, or correct "checkers" in the settings.`;
  return {
    area: 'checkers',
    state: 'broken',
    message: `The checker of ${glob} needs ${program}, which is missing.`,
    cure,
  };
}
