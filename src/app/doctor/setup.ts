// Doctor's checks of the store, the checkers, and skills and commands.

import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { withServices } from '../../api/services.ts';
import { messageOf } from '../../core/errors.ts';
import { createRedactor } from '../../core/redaction.ts';
import { isPostgres, nameOfStore } from '../../core/store-choice.ts';
import { childEnvironment, findProgram } from '../../exec/environment.ts';
import { localExecutor } from '../../exec/local.ts';
import { KEY_VARIABLES } from '../../models/providers.ts';
import { loadCommands } from '../../tools/commands.ts';
import { filesIn, memoryFolders, readMemory, skipped } from '../../tools/memory/files.ts';
import { loadSkills } from '../../tools/skills.ts';
import type { SourceRoots } from '../../tools/source-directories.ts';
import { pluralize } from '../../util/text.ts';
import { checkSyntax } from '../../workspace/checkers/check.ts';
import { listTrees, type StoreLocation } from '../sessions.ts';

/** One line of `belay doctor`. A `warning` costs a feature or a safeguard; what is `broken` doesn't work as it was set up. */
export type Diagnostic = {
  area:
    | 'settings'
    | 'keys'
    | 'model'
    | 'live'
    | 'store'
    | 'sandbox'
    | 'checkers'
    | 'servers'
    | 'memory'
    | 'skills'
    | 'commands';
  message: string;
} & ({ state: 'ok'; cure?: undefined } | { state: 'warning' | 'broken'; cure: string });

/** Reads every session, and writes nothing. */
export async function diagnoseStore(place: StoreLocation): Promise<Diagnostic[]> {
  const kind = isPostgres(place.store) ? 'postgres' : place.store;
  const root = join(place.home, kind);
  const broken = (message: string, cure: string): Diagnostic => ({ area: 'store', state: 'broken', message, cure });
  try {
    checkWritable(root);
  } catch (error) {
    return [broken(`${root} can't be written: ${messageOf(error)}.`, 'Mend its permissions, or set BELAY_HOME.')];
  }
  try {
    const sessions = (await withServices(place, ({ store }) => listTrees(store))).map(({ row }) => row);
    const message = `The ${kind} store in ${kind === 'postgres' ? nameOfStore(place.store) : root} holds ${pluralize(sessions.length, 'session')}.`;
    const damage = sessions.flatMap(({ session, problem }) =>
      problem ? broken(`The session ${session} can't be read.`, problem) : [],
    );
    return [{ area: 'store', state: 'ok', message }, ...damage];
  } catch (error) {
    return [broken(`The ${kind} store can't be read.`, messageOf(error))];
  }
}

/** A folder that isn't there yet needs only a parent that can be written. */
function checkWritable(root: string): void {
  let folder = root;
  while (!existsSync(folder) && dirname(folder) !== folder) folder = dirname(folder);
  if (!statSync(folder).isDirectory()) throw new Error(`${folder} is a file`);
  const entries = folder === root ? readdirSync(root).map((entry) => join(root, entry)) : [];
  for (const path of [folder, ...entries].filter(existsSync)) accessSync(path, constants.W_OK);
}

// Gives each checker a broken file. Without a working checker, an edit that breaks such a file is not rolled back.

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
  const options = {
    executor: localExecutor,
    cwd: tmpdir(),
    env: childEnvironment(KEY_VARIABLES),
    redactor: createRedactor([]),
  };
  const results = await Promise.all(
    SAMPLES.map(({ file, text }) =>
      checkSyntax({ path: join(tmpdir(), file), relativePath: file, bytes: Buffer.from(text) }, options).catch(
        () => {},
      ),
    ),
  );
  const working = SAMPLES.filter((_, at) => results[at]?.verdict === 'broken');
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
    ...Object.entries(commands).map(([glob, command]) => diagnoseCommand(dir, glob, command)),
  ];
}

/** The command isn't run, as there is no telling what file it would take. */
function diagnoseCommand(dir: string, glob: string, command: string): Diagnostic {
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

// Reads every memory, skill and command as a run would.

type Warn = SourceRoots['warn'];

export async function diagnoseKnowledge(sources: Omit<SourceRoots, 'warn'>): Promise<Diagnostic[]> {
  const folders = memoryFolders(sources.home, sources.dir);

  async function memories(warn: Warn): Promise<string> {
    const counts: string[] = [];
    for (const folder of folders) {
      let readable = 0;
      for (const file of filesIn(folder, warn)) {
        await readMemory(file).then(
          () => readable++,
          (error) => warn(skipped(error)),
        );
      }
      counts.push(`${pluralize(readable, 'memory', 'memories')} for the ${folder.scope}, in ${folder.path}`);
    }
    return counts.join('; ');
  }

  return [
    ...(await diagnoseLoading('memory', memories)),
    ...(await diagnoseLoading('skills', async (warn) =>
      pluralize((await loadSkills({ ...sources, warn })).size, 'skill'),
    )),
    ...(await diagnoseLoading('commands', async (warn) =>
      pluralize((await loadCommands({ ...sources, warn })).length, 'command'),
    )),
  ];
}

async function diagnoseLoading(area: Diagnostic['area'], load: (warn: Warn) => Promise<string>): Promise<Diagnostic[]> {
  const problems: Diagnostic[] = [];
  const loaded = await load((message) =>
    problems.push({ area, state: 'broken', message, cure: 'Mend it, or remove it.' }),
  );
  return [{ area, state: 'ok', message: `${loaded}.` }, ...problems];
}
