// The errors that a model back end throws.

import { LIMITS, MB } from '../core/limits.ts';
import { ProviderError, type ProviderFault } from '../core/ports/model.ts';
import { asFields, asText, tryParseJson } from '../util/json.ts';
import { head, oneLine } from '../util/text.ts';

export const ERROR_BODY_CHARS = 64 * 1024;

/** An error that the server stated, in a response's body or in a frame of its stream. */
export function reportedError(
  body: string,
  { status, headers }: Pick<ProviderFault, 'status' | 'headers'> = {},
): ProviderError {
  const kept = head(body, ERROR_BODY_CHARS);
  const message =
    oneLine(messageIn(kept), 600) || `The server answered ${status ?? 'with an error'} and gave no reason.`;
  return new ProviderError(message, { kind: 'response', status, headers, body: kept });
}

export function truncatedReplyError(): ProviderError {
  return new ProviderError('The reply ended before it was complete.', { kind: 'network' });
}

export function malformedReplyError(message: string, body: string): ProviderError {
  return new ProviderError(message, { kind: 'garbled', body: head(body, ERROR_BODY_CHARS) });
}

export function replyTooLargeError(
  message = `The reply is over the limit of ${LIMITS.replyBytes / MB} MB.`,
): ProviderError {
  return new ProviderError(message, { kind: 'too_large' });
}

/** The sentence in an error's body that is meant for a person. */
function messageIn(body: string): string {
  const parsed = tryParseJson(body);
  if (parsed === undefined) return /<title>([^<]*)/i.exec(body)?.[1] ?? body;
  const envelope = asFields(Array.isArray(parsed) ? parsed[0] : parsed);
  const { message, metadata } = asFields(envelope.error);
  // OpenRouter wraps the upstream provider's own error.
  const upstream = asText(asFields(metadata).raw);
  const sentence =
    [message, envelope.error, envelope.message, envelope.detail, parsed].map(asText).find(Boolean) ?? body;
  return upstream ? `${sentence}: ${messageIn(upstream)}` : sentence;
}
