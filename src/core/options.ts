import type { ZodType } from 'zod';
import { BelayError } from './errors.ts';

/** For callers that no compiler checks. Throws a usage error that names the function and the option. */
export function checkOptionsOf(owner: string, shape: ZodType, given: unknown): void {
  // Compiling a schema pays only if it is used many times.
  const [issue] = shape.safeParse(given, { jitless: true }).error?.issues ?? [];
  if (issue) throw new BelayError('usage', `${owner}: ${issue.path.join('.') || 'options'}: ${issue.message}.`);
}
