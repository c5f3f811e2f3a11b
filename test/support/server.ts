// A loopback server for APIs that the scripted provider doesn't speak, and for servers that lack a route.
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export interface Asked {
  path: string;
  headers: IncomingHttpHeaders;
  // biome-ignore lint/suspicious/noExplicitAny: tests look freely into what was sent
  body: any;
}

/** Closes when the test ends. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** `answer` gives a status and a body, or nothing for a route that isn't there. */
export async function startServer(answer: (asked: Asked) => [number, string | object] | undefined) {
  const requests: Asked[] = [];
  const server = createServer(async (request, response) => {
    const asked = {
      path: request.url ?? '',
      headers: request.headers,
      body: JSON.parse((await text(request)) || '{}'),
    };
    requests.push(asked);
    const [status, body] = answer(asked) ?? [404, '404 page not found'];
    response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return { url: `http://127.0.0.1:${await listen(server)}`, requests };
}

export const events = (...frames: object[]): string =>
  frames.map((frame) => `data: ${JSON.stringify(frame)}\n\n`).join('');

export const chatStream = (content: string): string =>
  events({ choices: [{ delta: { content }, finish_reason: 'stop' }] });

/** A Responses stream: the final answer, or with `command` some reasoning and a call of `shell`. */
export function responsesFrames(command?: string): object[] {
  const thought = { type: 'reasoning', id: 'rs_1', encrypted_content: 'sealed-thought' };
  const call = { type: 'function_call', id: 'fc_1', call_id: 'call_1', name: 'shell', status: 'completed' };
  const message = { type: 'message', id: 'msg_1', role: 'assistant', content: [] };
  const items = command ? [thought, { ...call, arguments: JSON.stringify({ command }) }] : [message];
  return [
    { type: 'response.created', response: { id: 'resp_1', created_at: 1, model: 'm' } },
    ...items.flatMap((item, output_index) => [
      { type: 'response.output_item.added', output_index, item },
      ...(command ? [] : [{ type: 'response.output_text.delta', item_id: item.id, output_index, delta: 'Done.' }]),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: 'response.completed', response: { usage: { input_tokens: 3000, output_tokens: 10 } } },
  ];
}
