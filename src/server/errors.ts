import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { processRedactor } from '../api/services.ts';
import { BelayError, messageOf } from '../core/errors.ts';

/** A request that is turned down, with a message that names the cause. */
export class HttpError extends Error {
  readonly status: ContentfulStatusCode;

  constructor(status: ContentfulStatusCode, message: string) {
    super(message);
    this.status = status;
  }
}

const STATUSES = { usage: 400, refused: 409, store: 500 } as const;

/** Any error as a client may see it. A message may quote the request, and so a key. */
export function toErrorResponse(error: unknown): { status: ContentfulStatusCode; error: string } {
  const status = error instanceof HttpError ? error.status : error instanceof BelayError ? STATUSES[error.code] : 500;
  return { status, error: processRedactor().redact(messageOf(error)) };
}
