// The model that the user last chose in the page. It outlasts the server, and gives way to a `model` setting.

import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { BelayError, messageOf } from '../core/errors.ts';
import { isEmbedded } from '../models/local/source.ts';
import { hasKey, PROVIDERS, type Provider, providerOf } from '../models/providers.ts';
import { writeAtomically } from '../system/atomic-write.ts';
import { readSettingsText } from '../system/text-file.ts';
import { oneLine } from '../util/text.ts';
import type { Settings } from './settings/validate.ts';

export const HOSTED_PROVIDERS = Object.entries<Provider>(PROVIDERS).filter(([, { defaultId }]) => defaultId);

const fileIn = (home: string): string => join(home, 'chosen-model');

export const readChosenModel = (home: string): string | undefined =>
  readSettingsText(fileIn(home))?.trim() || undefined;

export async function saveChosenModel(home: string, model: string): Promise<void> {
  try {
    await mkdir(home, { recursive: true, mode: 0o700 });
    await writeAtomically(fileIn(home), `${model}\n`, { mode: 0o600 });
  } catch (error) {
    throw new BelayError('store', `The choice could not be saved in ${fileIn(home)}: ${messageOf(error)}`);
  }
}

/** The name is never quoted whole, as the user may have pasted a key in its place. */
export function checkModelName(model: string, { providers = {} }: Settings): void {
  const known = [...Object.keys(PROVIDERS), ...Object.keys(providers)];
  if (isEmbedded(model) || (/^[^/\s]+\/\S{1,200}$/.test(model) && known.includes(providerOf(model)))) return;
  const advice = `Write PROVIDER/NAME, with one of ${oneLine(known.join(', '), 500)}, or "local".`;
  throw new BelayError('usage', `That is no model's name. ${advice}`);
}

/** The default model of each provider that has a key. */
export function modelsWithKeys(): string[] {
  return HOSTED_PROVIDERS.flatMap(([name, provider]) =>
    hasKey(provider, process.env) ? `${name}/${provider.defaultId}` : [],
  );
}

/** A `baseUrl` is the address of one provider's server, which must not be sent the key of another. */
export function withModel<Given extends Settings>(settings: Given, model: string): Given & { model: string } {
  const isOtherProvider = settings.model !== undefined && providerOf(settings.model) !== providerOf(model);
  return { ...settings, model, ...(isOtherProvider && { baseUrl: undefined }) };
}
