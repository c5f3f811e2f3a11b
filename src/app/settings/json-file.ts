// Parses a settings file, with errors that name the line.

import { createRequire } from 'node:module';
import type { JSONVisitor, Node } from 'jsonc-parser';
import { BelayError } from '../../core/errors.ts';
import { LIMITS } from '../../core/limits.ts';
import { lineAt } from '../../system/text-file.ts';
import { isRecord } from '../../util/json.ts';
import { type KeyPath, type Settings, spellPath, validateSettings } from './validate.ts';

/** Loaded only where there is a file to read or change, since most starts have none. */
export const jsonc = (): typeof import('jsonc-parser') => createRequire(import.meta.url)('jsonc-parser');

const DIALECT = { allowTrailingComma: true, allowEmptyContent: true };

const SYNTAX_PROBLEMS: Record<string, string> = {
  InvalidSymbol: 'this is not JSON. Keys and strings go in straight double quotes',
  InvalidEscapeCharacter: 'a backslash in a string must be doubled, as in "C:\\\\work"',
  UnexpectedEndOfString: 'a string is not closed',
  UnexpectedEndOfComment: 'a comment is not closed',
  InvalidCharacter: 'a string holds a tab or another control character. Write it as an escape, such as \\t',
  EndOfFileExpected: 'there is more text after the settings have ended',
};

/** Reads JSON with comments and trailing commas. Every error names the file and the line, as `name` does. */
export function parseJsonFile(text: string, file: string): { value: unknown; name(path: KeyPath): string } | undefined {
  if (text === '') return undefined;
  const place = (offset: number): string => `${file}, line ${lineAt(text, offset)}:`;
  checkSyntax(text, (offset, problem) => {
    throw new BelayError('usage', `${place(offset)} ${problem}.`);
  });
  const tree = jsonc().parseTree(text, [], DIALECT);
  if (!tree) return undefined;
  const name = (path: KeyPath): string =>
    `${place(nearestNode(tree, path).offset)} ${path.length ? `"${spellPath(path)}"` : 'the settings'}`;
  return { value: jsonc().getNodeValue(tree), name };
}

export function parseSettings(text: string, file: string, warn: (message: string) => void): Settings {
  const parsed = parseJsonFile(text, file);
  if (!parsed) return {};
  const { value, name } = parsed;
  if (!isRecord(value)) return validateSettings(value, name);

  const { $schema: _, trust, ...settings } = value;
  if (trust !== undefined) warn(`${name(['trust'])} is ignored. Only the flag --trust, or a prompt, can give trust.`);
  // Accept the flags --no-rollback and --no-loop-guard in camel case too.
  for (const [negated, key] of Object.entries({ noRollback: 'rollback', noLoopGuard: 'loopGuard' })) {
    if (!(negated in settings)) continue;
    if (key in settings) throw new BelayError('usage', `${name([negated])} and "${key}" are one setting. Keep one.`);
    if (typeof settings[negated] !== 'boolean')
      throw new BelayError('usage', `${name([negated])} must be true or false.`);
    settings[key] = !settings[negated];
    delete settings[negated];
  }
  if (settings.noVerify !== undefined) {
    throw new BelayError('usage', `${name(['noVerify'])} is spelled "verify": false.`);
  }
  return validateSettings(settings, name);
}

/** Stops at the first fault, and before deep nesting can overflow the parser's stack. */
function checkSyntax(text: string, fail: (offset: number, problem: string) => never): void {
  const open: Set<string>[] = [];
  const enter = (offset: number): void => {
    if (open.push(new Set()) > LIMITS.jsonNesting)
      fail(offset, `it nests deeper than ${LIMITS.jsonNesting}, the limit`);
  };
  const leave = (): void => void open.pop();
  const onObjectProperty = (key: string, offset: number): void => {
    if (open.at(-1)?.has(key)) fail(offset, `"${spellPath([key])}" is given twice. Keep one`);
    open.at(-1)?.add(key);
  };
  const onError: JSONVisitor['onError'] = (code, offset) => {
    const name = jsonc().printParseErrorCode(code);
    fail(offset, SYNTAX_PROBLEMS[name] ?? name.replace(/\B[A-Z]/g, ' $&').toLowerCase());
  };
  const nesting = { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave };
  jsonc().visit(text, { ...nesting, onObjectProperty, onError }, DIALECT);
}

/** The key at `path` or, if that is missing, its nearest parent. */
function nearestNode(tree: Node, path: KeyPath): Node {
  const node = jsonc().findNodeAtLocation(tree, path);
  if (!node) return nearestNode(tree, path.slice(0, -1));
  return node.parent?.type === 'property' ? node.parent : node;
}
