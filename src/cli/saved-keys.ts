import { defaultHome } from '../api/home.ts';
import { adoptSavedKeys } from '../api/keys.ts';
import { warn } from './terminal/streams.ts';

/** Every command begins with this. A chat or a server calls it again before each run. */
export function loadSavedKeys(): void {
  adoptSavedKeys(defaultHome(process.env), warn);
}
