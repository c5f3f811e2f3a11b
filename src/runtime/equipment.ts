import type { Host } from '../core/ports/target.ts';
import type { Toolset } from '../core/ports/toolset.ts';
import type { Equipment, Setup } from './setup.ts';
import { Warnings } from './warnings.ts';

/** Completes a setup with its target and toolsets. Whatever comes to be opened, `close` closes. */
export function equip(bare: Omit<Setup, 'equipment' | 'warnings'>): Setup & { close(): Promise<void> } {
  const { blueprint, world, emit } = bare;
  const { home, store, redactor, secretVariables } = world;
  const warnings = new Warnings(emit, redactor);
  const host: Host = {
    home,
    redactor,
    secretVariables,
    signal: bare.signal,
    blobs: store.blobs,
    isReadable: (path) => store.isOutput(path) || toolsets.some((toolset) => toolset.lends?.(path)),
    warn: (message) => warnings.add(message),
  };
  let opening: Promise<Toolset>[] = [];
  let toolsets: Toolset[] = [];
  let equipment: Promise<Equipment> | undefined;

  async function open(): Promise<Equipment> {
    const target = await blueprint.target?.open(host);
    opening = blueprint.toolsets.map((source) => source.open(host, target?.location, blueprint.target?.knowledge));
    toolsets = await Promise.all(opening);
    return { target, toolsets };
  }

  return {
    ...bare,
    warnings,
    equipment() {
      equipment ??= open();
      return equipment;
    },
    async close() {
      await Promise.allSettled(opening.map(async (toolset) => (await toolset).close?.()));
    },
  };
}
