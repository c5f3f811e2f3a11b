// Where a model's chat template has no place for tools, llama.cpp's server drops them and answers as if all were well.
import type { RequestOptions } from '../core/ports/model.ts';
import type { Endpoint } from './endpoint.ts';
import { reportedError } from './faults.ts';
import { type HttpResponse, lookUp } from './http.ts';
import { asFields } from './loose.ts';

/** Throws the refusal that the server should have sent. Only a server that calls itself llama.cpp is asked, and once. */
export function droppedToolsCheck(
  endpoint: Endpoint,
): (response: HttpResponse, attempt: RequestOptions) => Promise<void> {
  let drops: Promise<boolean> | undefined;
  return async (response, attempt) => {
    if (response.headers.server !== 'llama.cpp') return;
    drops ??= dropsTools(endpoint, attempt);
    if (!(await drops)) return;
    response.destroy();
    throw reportedError("The model's chat template does not support tools.");
  };
}

/** A server that won't say gets the benefit of the doubt. */
async function dropsTools(endpoint: Endpoint, attempt: RequestOptions): Promise<boolean> {
  const path = endpoint.url.pathname.replace(/(\/v1)?\/(chat\/completions|messages)$/, '/props');
  const url = new URL(`${endpoint.url.origin}${path}?${new URLSearchParams({ model: endpoint.id })}`);
  const props = await lookUp(endpoint, url, attempt);
  return asFields(props?.chat_template_caps).supports_tools === false;
}
