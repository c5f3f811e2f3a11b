// The embedded model's errors imitate a server's, so that recovery needs no special case for it.
import { ProviderError } from '../../core/ports/model.ts';
import { reportedError } from '../errors.ts';

/** Trying again won't help: only another model will, or a person. */
export function unusableModelError(message: string): ProviderError {
  const body = JSON.stringify({ error: { code: 'model_not_found' } });
  return new ProviderError(message, { kind: 'response', status: 404, body });
}

export function contextOverflowError(promptTokens: number, windowTokens: number): ProviderError {
  const message = `The prompt is too long: its ${promptTokens} tokens leave no room to reply in a window of ${windowTokens}.`;
  const error = { code: 'context_length_exceeded', message, n_ctx: windowTokens };
  return reportedError(JSON.stringify({ error }), { status: 400 });
}
