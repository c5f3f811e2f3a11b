// The demo's scripted model: a local chat completions server that sends whichever reply the script gives it.

import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export type DemoReply = { answer: string } | { tool: string; args: object };

interface DemoRequest {
  body: string;
  response: ServerResponse;
}

export class ScriptedServer {
  readonly #server = createServer((request, response) => {
    text(request).then(
      (body) => {
        this.#waiting = { body, response };
        this.#server.emit('asked', this.#waiting);
      },
      () => response.destroy(),
    );
  });
  #waiting: DemoRequest | undefined;
  #replies = 0;

  /** Each reply is one step of the run. */
  get steps(): number {
    return this.#replies;
  }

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
    this.#replies++;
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
    return {
      index: 0,
      id: `call_${this.#replies}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    };
  }
}
