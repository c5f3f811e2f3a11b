// The demo's scripted model: a local chat completions server that sends whichever reply the script gives it.

import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export type DemoReply = { answer: string } | { tool: string; args: object } | { retryAfterSeconds: number };

export interface DemoRequest {
  body: string;
  /** The time between the previous reply and this request. */
  afterMs: number;
  response: ServerResponse;
}

export class ScriptedServer {
  readonly #server = createServer((request, response) => {
    text(request).then(
      (body) => {
        this.#waiting = { body, afterMs: performance.now() - this.#repliedAt, response };
        this.#server.emit('asked', this.#waiting);
      },
      () => response.destroy(),
    );
  });
  #waiting: DemoRequest | undefined;
  #repliedAt = performance.now();
  #calls = 0;

  /** Starts the server, and returns its base URL. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
  }

  /** Waits for a request that has no reply yet. */
  async request(signal: AbortSignal): Promise<DemoRequest> {
    return this.#waiting ?? (await once(this.#server, 'asked', { signal }))[0];
  }

  async reply(reply: DemoReply, signal: AbortSignal): Promise<void> {
    const { response } = await this.request(signal);
    this.#waiting = undefined;
    this.#repliedAt = performance.now();
    if ('retryAfterSeconds' in reply) {
      response.writeHead(429, { 'content-type': 'application/json', 'retry-after': `${reply.retryAfterSeconds}` });
      response.end(JSON.stringify({ error: { code: 'rate_limit_exceeded', message: 'Too many requests.' } }));
      return;
    }
    const choice =
      'answer' in reply
        ? { delta: { content: reply.answer }, finish_reason: 'stop' }
        : { delta: { tool_calls: [this.#call(reply.tool, reply.args)] }, finish_reason: 'tool_calls' };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`);
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  #call(name: string, args: object): object {
    this.#calls++;
    return {
      index: 0,
      id: `call_${this.#calls}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    };
  }
}
