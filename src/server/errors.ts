// HTTP errors, and how other errors map to them.

import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { processRedactor } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';

/** A rejected request. The message names the cause. */
export class HttpError extends Error {
  readonly status: ContentfulStatusCode;

  constructor(status: ContentfulStatusCode, message: string) {
    super(message);
    this.status = status;
  }
}

export const stillRunning = (session: string): HttpError =>
  new HttpError(409, `Session ${session} is running. Wait for it to end, or stop it.`);

/** The request names a `revision` that is no longer the session's. */
export const staleRevision = (): HttpError =>
  new HttpError(409, 'The session has moved on since you looked at it, so nothing was done. Look again.');

const STATUSES = { usage: 400, refused: 409, store: 500 } as const;

/** Turns any error into a response. The message is redacted, as it may quote a request that held an API key. */
export function toErrorResponse(error: unknown): { status: ContentfulStatusCode; error: string } {
  const status = error instanceof HttpError ? error.status : error instanceof BelayError ? STATUSES[error.code] : 500;
  return { status, error: processRedactor().redact(messageOf(error)) };
}
