// The AI SDK's errors are told by name and shape, as each provider package brings its own copy of their classes.
import { codeOf, messageOf } from '../../core/errors.ts';
import { ProviderError, type ProviderFault } from '../../core/ports/model.ts';
import { connectionAdvice } from '../../system/network.ts';
import { malformedReplyError, reportedError } from '../faults.ts';
import { asFields, asText } from '../loose.ts';

const UNREADABLE = /^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/;
const CONNECTION_CODE = /^(UND_ERR_|ECONN|EPIPE|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)/;

/** The provider's or the network's fault as a `ProviderError`. Any other error is a bug, and stays what it is. */
export function toProviderError(error: unknown): unknown {
  if (error instanceof ProviderError) return error;
  const { name, statusCode, responseBody, responseHeaders, cause } = asFields(error);
  const message = messageOf(error);
  if (typeof statusCode === 'number' && (statusCode >= 300 || responseBody)) {
    const headers = Object.entries(asFields(responseHeaders)).map(([key, value]) => [key.toLowerCase(), String(value)]);
    const response: Partial<ProviderFault> = { status: statusCode, headers: Object.fromEntries(headers) };
    return reportedError(asText(responseBody) || message, response);
  }
  if (name === 'AI_LoadAPIKeyError') return reportedError(message, { status: 401 });
  if (UNREADABLE.test(asText(name)))
    return malformedReplyError('The provider sent something that is not part of a reply.', '');
  if (name === 'AI_APICallError' || CONNECTION_CODE.test(codeOf(error) ?? codeOf(cause) ?? '')) {
    const advice = connectionAdvice(error);
    return new ProviderError(
      `The connection failed: ${message}${advice ? `. ${advice}` : ''}`,
      { kind: 'network' },
      { cause: error },
    );
  }
  return error;
}

/** An `error` part is the provider's word whatever its shape, and is often the frame itself. */
export function toStreamError(error: unknown): ProviderError {
  const known = error instanceof Error && toProviderError(error);
  if (known instanceof ProviderError) return known;
  return reportedError(JSON.stringify({ error: error instanceof Error ? { message: error.message } : error }));
}
