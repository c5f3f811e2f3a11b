import { extname, sep } from 'node:path';
import picomatch from 'picomatch';
import { oneLine } from '../../../core/text.ts';
import { decodeSource } from './decode.ts';
import {
  type CheckedFile,
  CheckerUnavailable,
  type CheckOptions,
  type Language,
  type SourceFile,
  type SyntaxVerdict,
} from './language.ts';
import { lineAt } from './positions.ts';
import { isTemplate } from './templates.ts';

const UNKNOWN: SyntaxVerdict = { verdict: 'unknown' };

const LANGUAGES: [extension: RegExp, load: () => Promise<Language>][] = [
  [/^\.(?:[cm]?js|jsx)$/, async () => (await import('./languages/javascript.ts')).javascript],
  [/^\.(?:[cm]?ts|tsx)$/, async () => (await import('./languages/typescript.ts')).typescript],
  [/^\.jsonc?$/, async () => (await import('./languages/json.ts')).json],
  [/^\.ya?ml$/, async () => (await import('./languages/yaml.ts')).yaml],
  [/^\.toml$/, async () => (await import('./languages/toml.ts')).toml],
  [/^\.py[iw]?$/, async () => (await import('./languages/python.ts')).python],
  [/^\.(?:ba)?sh$/, async () => (await import('./languages/shell.ts')).shell],
  [/^\.go$/, async () => (await import('./languages/go.ts')).go],
  [/^\.(?:glsl|vert|frag|geom|comp|tes[ce])$/, async () => (await import('./languages/glsl.ts')).glsl],
];

const withSlashes = (path: string): string => path.replaceAll(sep, '/');

function loaderFor(relativePath: string): (() => Promise<Language>) | undefined {
  const extension = extname(relativePath).toLowerCase();
  return LANGUAGES.find(([pattern]) => pattern.test(extension))?.[1];
}

const matchers = new Map<string, (path: string) => boolean>();

/** The command of the first pattern that matches. A pattern without a slash matches in any folder. */
export function checkerCommandFor(relativePath: string, commands: Record<string, string> = {}): string | undefined {
  return Object.entries(commands).find(([glob]) => {
    if (glob && !matchers.has(glob)) matchers.set(glob, picomatch(glob, { dot: true, basename: !glob.includes('/') }));
    return matchers.get(glob)?.(withSlashes(relativePath));
  })?.[1];
}

/** Whether a file of this name has a checker. Reads nothing. */
export function isCheckable(relativePath: string, commands?: Record<string, string>): boolean {
  return loaderFor(relativePath) !== undefined || checkerCommandFor(relativePath, commands) !== undefined;
}

async function judge(text: string, language: Language, source: SourceFile): Promise<SyntaxVerdict> {
  const faults = await language.parse(text, source);
  if (!faults) return UNKNOWN;
  const [first] = faults;
  if (!first) return { verdict: 'fine' };
  if (await language.isDialect?.(text, first, source)) return UNKNOWN;
  if (await isTemplate(text, first, language, source)) return UNKNOWN;
  // What a parser says after its first fault is mostly an echo of it, and changes with edits far away.
  return { verdict: 'broken', errors: [{ line: lineAt(text, first.offset), message: oneLine(first.message, 160) }] };
}

/** Whether `file.bytes` parse. It says `broken` only where no dialect, template or limit could explain the fault. */
export async function checkSyntax(
  { bytes, path, relativePath }: CheckedFile,
  options: CheckOptions,
): Promise<SyntaxVerdict> {
  const command = checkerCommandFor(relativePath, options.commands);
  if (command !== undefined) {
    const { checkWithCommand } = await import('./command.ts');
    return checkWithCommand(command, { bytes, path, relativePath }, options);
  }
  const language = await loaderFor(relativePath)?.();
  if (language && bytes.length > language.maxBytes) {
    return { verdict: 'unknown', unchecked: 'It is too large to check.' };
  }
  const text = language && decodeSource(bytes);
  if (!language || text === undefined) return UNKNOWN;
  try {
    return await judge(text, language, {
      ...options,
      path: withSlashes(path),
      relativePath: withSlashes(relativePath),
    });
  } catch (error) {
    if (error instanceof RangeError) return { verdict: 'unknown', unchecked: 'It nests too deeply to check.' };
    if (error instanceof CheckerUnavailable) return { verdict: 'unknown', unchecked: error.message };
    throw error;
  }
}
