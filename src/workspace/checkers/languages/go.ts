import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { MB } from '../../../core/limits.ts';
import { type Language, offsetOf } from '../language.ts';
import { runCheckerProgram } from '../program.ts';

/** The minor version of Go that the nearest `go.mod` asks for. */
async function wantedVersion(folder: string): Promise<number> {
  const module = await readFile(join(folder, 'go.mod'), 'utf8').catch(() => undefined);
  if (module !== undefined) return Number(/^go 1\.(\d+)/m.exec(module)?.[1] ?? 0);
  return dirname(folder) === folder ? 0 : wantedVersion(dirname(folder));
}

export const go: Language = {
  maxBytes: 5 * MB,
  filler: 'x',
  placeholders: /\$\{\w+\}|\$[a-z_]\w*/gi,
  async parse(text, source) {
    const result = await runCheckerProgram('gofmt', ['-e', '-l'], text, source);
    if (result.passed) return [];
    const [, line, column, message] = /^<standard input>:(\d+):(\d+): (.*)/m.exec(result.output) ?? [];
    if (!message || /exceeded max/.test(message)) return undefined;
    return [{ offset: offsetOf(text, Number(line), Number(column)), message }];
  },
  /** The module may be written for a newer Go than the installed `gofmt` reads. */
  async isDialect(_text, _fault, source) {
    const wanted = await wantedVersion(dirname(source.path));
    if (wanted === 0) return false;
    const installed = await runCheckerProgram('go', ['version'], '', source);
    return wanted > Number(/go1\.(\d+)/.exec(installed.output)?.[1] ?? 0);
  },
};
