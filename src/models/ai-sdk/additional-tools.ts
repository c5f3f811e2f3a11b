// Tools that join in mid-conversation on the Responses API. The AI SDK's package has no way to say that.
import type { ModelRequest } from '../../core/ports/model.ts';
import { disclosedBy } from '../encoding.ts';
import type { Fields } from '../loose.ts';

/** Puts an `additional_tools` item into the encoded `body`, after the results of each step that disclosed a tool. */
export function withAdditionalTools(body: string, request: ModelRequest): string {
  const itemAfter = new Map<number, Fields>();
  let results = 0;
  for (const message of request.messages) {
    if (message.role === 'results') results += message.results.length;
    const tools = disclosedBy(message, request).map(({ name, description, parameters }) => ({
      type: 'function',
      name,
      description,
      parameters,
      strict: false,
    }));
    if (tools.length > 0) itemAfter.set(results, { type: 'additional_tools', role: 'developer', tools });
  }
  if (itemAfter.size === 0) return body;

  const fields: { input: Fields[] } = JSON.parse(body);
  let outputs = 0;
  const input = fields.input.flatMap((item) => {
    const added = item.type === 'function_call_output' && itemAfter.get(++outputs);
    return added ? [item, added] : [item];
  });
  return JSON.stringify({ ...fields, input });
}
