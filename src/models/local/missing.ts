import { existsSync } from 'node:fs';
import { formatSize } from '../../util/text.ts';
import { ENGINE_BYTES, findEngine } from './install.ts';
import { DEFAULT, parseModelSource } from './source.ts';

/** What a first run would download, in words. Empty where it is all here. Contacts nobody. */
export function missingDownloads(name: string, home: string): string {
  const { id, path } = parseModelSource(name, home);
  const weights = id === DEFAULT.id ? `${id} (${formatSize(DEFAULT.bytes)})` : id;
  const engine = `its engine (about ${formatSize(ENGINE_BYTES)})`;
  return [...(existsSync(path) ? [] : [weights]), ...(findEngine(home) ? [] : [engine])].join(' and ');
}
