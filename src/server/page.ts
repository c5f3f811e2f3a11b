import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { Hono } from 'hono';
import { HttpError } from './refusal.ts';

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

/** The files that the build puts beside the bundle. They hold no data, so they need no token. */
export function pageRoutes(): Hono {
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
