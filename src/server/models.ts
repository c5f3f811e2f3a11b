// The HTTP routes that choose the model, and save and remove keys.

import { Hono } from 'hono';
import * as z from 'zod';
import { listKeys, removeKey, saveKey } from '../app/keys.ts';
import type { Launcher } from '../app/launcher.ts';
import { modelsWithKeys } from '../app/model-choice.ts';
import { BODIES, readBody } from './input.ts';

export interface Models {
  model: string | null;
  /** The default model of each provider that has a key. */
  offered: string[];
  keys: ReturnType<typeof listKeys>;
}

export interface SavedKey {
  /** The environment variable that comes first. */
  overridden?: string;
}

const CHOICE = z.strictObject({ model: z.string().trim() });

export function modelRoutes(launcher: Launcher): Hono {
  const { home } = launcher.place;
  return new Hono()
    .get('/models', (c) =>
      c.json({ model: launcher.overview().model, offered: modelsWithKeys(), keys: listKeys(home) } satisfies Models),
    )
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
