// Belay's error types, and the check that refuses unknown options.

import type { ZodType } from 'zod';

/**
 * An expected failure, with a message written for a person.
 * - `usage`: bad input or settings. Nothing was stored.
 * - `refused`: the session can't continue in its present state. Nothing was written.
 * - `store`: the journal can't be read or written. Nothing ran without being recorded.
 */
export class BelayError extends Error {
  override readonly name = 'BelayError';
  readonly code: 'usage' | 'refused' | 'store';

  constructor(code: BelayError['code'], message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A tool's refusal, thrown before it has had any effect. The message tells the model what to do instead. */
export class ToolError extends Error {
  override readonly name = 'ToolError';
}

/**
 * Thrown by a target or a tool whose server remains unreachable. The run pauses, and a resume continues the batch as it
 * would after a crash. The message says what the user should check.
 */
export class Unavailable extends Error {
  override readonly name = 'Unavailable';
  /** Set if the call is known not to have been sent. It then fails before the pause, so its effect is not in doubt. */
  readonly unsent: boolean;

  constructor(message: string, options?: ErrorOptions & { unsent?: boolean }) {
    super(message, options);
    this.unsent = options?.unsent === true;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's code for an error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

/** Ends the message that refuses to resume a program's session from the command line. */
export const RESUME_IN_PROGRAM = 'Call agent.resume there.';

/** Validates a part of a journal entry that only its writer understands, such as a note. `what` names it for the user. */
export function parseStored<Value>(shape: ZodType<Value>, stored: unknown, what: string): Value {
  const { data, error } = shape.safeParse(stored, { jitless: true });
  if (!error) return data;
  const problem = error.issues
    .slice(0, 1)
    .map(({ path, message }) => [path.join('.'), message].filter(Boolean).join(': '));
  const advice = 'If a newer Belay wrote it, upgrade. Otherwise restore the journal from a backup.';
  throw new BelayError('store', `The journal's record of ${what} can't be read (${problem}). ${advice}`);
}

/** Validates the options of a public function, for JavaScript callers. The usage error names `owner` and the option. */
export function checkOptionsOf(owner: string, shape: ZodType, given: unknown): void {
  // Compiling a schema pays only if it is used many times.
  const [issue] = shape.safeParse(given, { jitless: true }).error?.issues ?? [];
  if (issue) throw new BelayError('usage', `${owner}: ${issue.path.join('.') || 'options'}: ${issue.message}.`);
}
