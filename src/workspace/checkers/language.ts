// What a language's checker provides, and how it points at an error.

import type { Redactor } from '../../core/redaction.ts';
import type { Placement } from '../../exec/run.ts';

export type SyntaxVerdict =
  | { verdict: 'fine' }
  /** `unchecked` says why, where the cause is a limit or a failure of the checker, not the file's dialect. */
  | { verdict: 'unknown'; unchecked?: string }
  | { verdict: 'broken'; errors: { line?: number; message: string }[] };

/** A parser could not do its job. The message is a verdict's `unchecked`. */
export class CheckerUnavailable extends Error {}

export interface CheckedFile {
  /** Absolute. The file there may be absent, or hold something else than `bytes`. */
  path: string;
  relativePath: string;
  bytes: Uint8Array;
}

export interface CheckOptions extends Placement {
  /** The user's commands, by file pattern. */
  commands?: Record<string, string> | undefined;
  /** The executor for one of `commands` and the file that it checks, if it must run in the sandbox. */
  sandboxFor?(command: string, file: string): Promise<Placement['executor'] | undefined>;
  redactor: Redactor;
}

/** What a parser refuses, and where in the text. */
export interface ParseError {
  offset: number;
  message: string;
}

/** A parser's errors, first one first. Undefined where it can't tell. */
export type ParseResult = ParseError[] | undefined;

/** Paths have forward slashes here. */
export type SourceFile = Omit<CheckedFile, 'bytes'> & CheckOptions;

export interface Language {
  /** A larger file would take seconds to check. */
  readonly maxBytes: number;
  /** A character that makes a valid value or name when repeated. It stands in for a template's tags. */
  readonly filler: string;
  /** What looks like the placeholder of a build step here, and is no syntax of the language. Has the `g` flag. */
  readonly placeholders?: RegExp;
  /** For a parser that is slow to start. Begins that, and returns at once. */
  warmUp?(env: NodeJS.ProcessEnv): void;
  parse(text: string, source: SourceFile): ParseResult | Promise<ParseResult>;
  /** Whether text that failed to parse, first at `error`, may be a dialect or newer syntax instead of broken. */
  isDialect?(text: string, error: ParseError, source: SourceFile): boolean | Promise<boolean>;
}

/** How much of a line is looked at on each side of an error. A minified file is all one line. */
const CONTEXT_CHARS = 300;

/** The line, from 1, that holds `offset`. The end of the text belongs to its last line. */
export function lineAt(text: string, offset: number): number {
  const end = Math.min(offset, text.length - 1);
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < end; at = text.indexOf('\n', at + 1)) line++;
  return line;
}

/** The offset of a line and column, both from 1. */
export function offsetOf(text: string, line: number, column = 1): number {
  let start = 0;
  for (let passed = 1; passed < line; passed++) {
    start = text.indexOf('\n', start) + 1;
    if (start === 0) return text.length;
  }
  return start + column - 1;
}

/** The line that holds `offset`, and its two halves. */
export function splitLineAt(text: string, offset: number): { before: string; after: string; line: string } {
  const lead = text.slice(Math.max(0, offset - CONTEXT_CHARS), offset);
  const before = lead.slice(lead.lastIndexOf('\n') + 1);
  const [after = ''] = text.slice(offset, offset + CONTEXT_CHARS).split('\n', 1);
  return { before, after, line: before + after };
}
