// An OTLP collector on loopback.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** `answer` gives a status, or nothing to leave the request hanging. */
export async function startCollector(answer = () => 200, create = createServer) {
  const taken = [];
  const server = create(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    const status = body && answer();
    if (!status) return;
    if (status === 200) taken.push({ path: request.url, headers: request.headers, body });
    response.writeHead(status, create === createServer ? {} : { 'grpc-status': '0' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections?.());
  const spans = () => taken.flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans);
  return { url: `http://127.0.0.1:${server.address().port}`, taken, spans };
}
