// The HTTP server of `belay serve`: the page, and the API that the page uses.

import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { extname } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import type { Launcher } from '../app/launcher.ts';
import type { SessionRow } from '../app/session-list.ts';
import { openSessionReader } from '../app/session-reader.ts';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';
import { inspectImage } from '../core/images.ts';
import { addUsage, NO_USAGE } from '../core/usage.ts';
import { oneLine } from '../util/text.ts';
import { Access, guardOrigin } from './access.ts';
import { HttpError, toErrorResponse } from './errors.ts';
import { modelRoutes } from './models.ts';
import type { Auth, Overview, Prompts } from './protocol.ts';
import { ActiveRuns } from './runs.ts';
import { type RouteServices, sessionRoutes } from './sessions.ts';

const ADDRESS = '127.0.0.1';

interface ServerOptions {
  port: number;
  auth: Auth;
  /** Called with the link once the server listens, and again if the link changes. */
  announce(link: string, auth: Auth): void;
  warn(message: string): void;
}

/** Returns a function that stops the runs, leaving them resumable, and then the server. */
export async function startServer(launcher: Launcher, options: ServerOptions): Promise<() => Promise<void>> {
  const access = new Access(launcher.place.home, options.auth);
  if (access.auth !== options.auth) {
    options.warn(
      `You switched to a token in the browser, so --auth open is ignored. To undo that, delete ${access.lockFile}`,
    );
  }
  const services = { launcher, access, reader: await openSessionReader(launcher.place), runs: new ActiveRuns() };
  const announce = (): void => {
    const fragment = access.auth === 'token' ? `#token=${access.token}` : '';
    options.announce(`http://${ADDRESS}:${(server.address() as AddressInfo).port}/${fragment}`, access.auth);
  };
  // Hono would replace the global Request and Response, but the agents in this process need the real ones.
  const server = createServer(
    getRequestListener(createApp(services, announce).fetch, { overrideGlobalObjects: false }),
  );
  await once(server.listen(options.port, ADDRESS), 'listening').catch((error: unknown) => {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
    throw new BelayError('usage', `Can't listen on port ${options.port}: ${cause}. Give --port 0 to pick a free one.`);
  });
  announce();

  return async () => {
    await services.runs.close();
    server.close().closeAllConnections();
    await services.reader.close();
  };
}

function createApp(services: RouteServices, announce: () => void): Hono {
  const { launcher, reader, access, runs } = services;
  return new Hono()
    .use(guardOrigin)
    .route('/', pageRoutes())
    .use(access.guard)
    .route('/sessions', sessionRoutes(services))
    .get('/overview', (c) =>
      c.json({ ...launcher.overview(), auth: access.auth, download: runs.download } satisfies Overview),
    )
    .get('/prompts', async (c) => {
      const [capabilities, commands] = [await launcher.capabilities(), await launcher.commands()];
      return c.json({ capabilities, commands } satisfies Prompts);
    })
    .get('/stats', async (c) => c.json(statsOf(await reader.list())))
    .get('/images/:hash{[0-9a-f]{64}}', async (c) => {
      const bytes = await reader.blob(c.req.param('hash'));
      const image = bytes && inspectImage(bytes);
      if (!image) throw new HttpError(404, 'No image is stored under that hash.');
      return c.body(new Uint8Array(bytes), 200, { 'Content-Type': image.mediaType });
    })
    .route('/', modelRoutes(services))
    .post('/token', async (c) => {
      if (access.auth === 'open') await access.requireToken().then(announce);
      return c.json({ token: access.token });
    })
    .all('*', (c) => {
      throw new HttpError(404, `There is no route ${c.req.method} ${oneLine(c.req.path)}.`);
    })
    .onError((thrown, c) => {
      const { status, error } = toErrorResponse(thrown);
      return c.json({ error }, status);
    });
}

function statsOf(rows: readonly SessionRow[]): object {
  const states: Record<string, number> = {};
  for (const { state } of rows) states[state] = (states[state] ?? 0) + 1;
  return {
    sessions: rows.length,
    states,
    runs: rows.reduce((sum, { runs }) => sum + runs, 0),
    steps: rows.reduce((sum, { steps }) => sum + steps, 0),
    usage: rows.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
  };
}

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

/** The files that the build puts beside the bundle. They hold no data, so they need no token. */
function pageRoutes(): Hono {
  const routes = new Hono();
  const folder = new URL('web/', import.meta.url);
  for (const name of existsSync(folder) ? readdirSync(folder) : []) {
    const mediaType = MEDIA_TYPES[extname(name)];
    if (!mediaType) continue;
    const text = readFileSync(new URL(name, folder), 'utf8');
    const headers = { 'Content-Type': `${mediaType}; charset=utf-8` };
    routes.get(name === 'index.html' ? '/' : `/${name}`, (c) => c.body(text, 200, headers));
  }
  return routes.get('/', () => {
    throw new HttpError(404, 'The page is not built. Run "npm run build", and start the built command.');
  });
}
