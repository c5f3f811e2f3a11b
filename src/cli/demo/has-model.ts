// Decides whether `npm start` opens the chat or plays the demo. It is a file of its own so that it loads neither.

import { defaultHome } from '../../api/home.ts';
import { loadSavedKeys } from '../../app/keys.ts';
import { loadSettings } from '../../app/settings/load.ts';
import { defaultModel } from '../../models/providers.ts';
import { warn } from '../terminal/streams.ts';

/** Whether a chat would have a model, by a key or by the settings. It asks nothing, and leaves warnings to the chat. */
export async function hasModel(): Promise<boolean> {
  loadSavedKeys(warn);
  if (defaultModel(process.env)) return true;
  const { settings } = await loadSettings(defaultHome(process.env), {}, { trust: 'ignore', warn() {} });
  return settings.model !== undefined;
}
