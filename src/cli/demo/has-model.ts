// Decides whether `npm start` opens the chat or plays the demo. It is a file of its own so that it loads neither.

import { defaultHome } from '../../api/home.ts';
import { defaultModel } from '../../models/providers.ts';
import { loadSettings } from '../load-settings.ts';
import { loadSavedKeys } from '../saved-keys.ts';

/** Whether a chat would have a model, by a key or by the settings. It asks nothing, and leaves warnings to the chat. */
export async function hasModel(): Promise<boolean> {
  loadSavedKeys();
  if (defaultModel(process.env)) return true;
  const { model } = await loadSettings(defaultHome(process.env), {}, 'as before', () => {});
  return model !== undefined;
}
