// The HTTP routes that choose the model, and save and remove keys.

import { Hono } from 'hono';
import * as z from 'zod';
import { listKeys, removeKey, saveKey } from '../app/keys.ts';
import { storedSettings } from '../app/launch.ts';
import { modelsWithKeys } from '../app/model-choice.ts';
import { BODIES, readBody } from './input.ts';
import type { Models, SavedKey } from './protocol.ts';
import type { RouteServices } from './sessions.ts';

const CHOICE = z.strictObject({ model: z.string().trim() });

export function modelRoutes({ launcher, reader }: RouteServices): Hono {
  const { home } = launcher.place;
  return new Hono()
    .get('/models', async (c) => {
      const session = c.req.query('session');
      const found = session ? await reader.find(session) : undefined;
      const ofSession = found && (await storedSettings(found.place, found.root)).model;
      const { model } = launcher.overview();
      return c.json({ model, offered: modelsWithKeys(), keys: listKeys(home), ofSession } satisfies Models);
    })
    .put('/model', async (c) => {
      await launcher.chooseModel((await readBody(c, CHOICE)).model);
      return c.json({});
    })
    .put('/keys/:provider', async (c) => {
      const provider = c.req.param('provider');
      const saved: SavedKey = await saveKey(home, provider, (await readBody(c, BODIES.key)).key);
      await launcher.preferProvider(provider);
      return c.json(saved);
    })
    .delete('/keys/:provider', async (c) => {
      await removeKey(home, c.req.param('provider'));
      return c.json({});
    });
}
