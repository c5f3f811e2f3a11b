// Opens the target and toolsets that an invocation needs, and closes them afterwards.
import type { Target, TargetHost } from '../core/ports/target.ts';
import type { Toolset } from '../core/ports/tool.ts';
import type { SessionTree } from '../core/session-tree.ts';
import { isAllowed } from '../policy/permissions.ts';
import type { Invocation, SharedResources } from './config.ts';
import { Warnings } from './warnings.ts';

/** Builds an invocation that opens its target and toolsets on first use. `close` closes whichever were opened. */
export function createInvocation(
  base: Omit<Invocation, 'sharedResources' | 'shareOutputsOf' | 'warnings'>,
): Invocation & { close(): Promise<void> } {
  const { config, services, emit } = base;
  const { home, store, redactor, secretVariables } = services;
  const warnings = new Warnings(emit, redactor);
  let tree: SessionTree | undefined;
  const isOwnOutput = (path: string): boolean => tree?.has(store.sessionOfOutput(path) ?? '') === true;
  const host: TargetHost = {
    home,
    redactor,
    secretVariables,
    refreshSecrets: services.refreshSecrets,
    context: base.context,
    signal: base.signal,
    blobs: store.blobs,
    isReadable: (path) => isOwnOutput(path) || toolsets.some((toolset) => toolset.lends?.(path)),
    allows: (tool, subjects) => isAllowed(config.allow, tool, { needsApproval: true, subjects }),
    warn: (message) => warnings.add(message),
  };
  let target: Target | undefined;
  let opening: Promise<Toolset>[] = [];
  let toolsets: Toolset[] = [];
  let sharedResources: Promise<SharedResources> | undefined;

  async function open(): Promise<SharedResources> {
    target = await config.target?.open(host);
    opening = config.toolsets.map((source) => source.open(host, target?.location, config.target?.knowledge));
    toolsets = await Promise.all(opening);
    return { target, toolsets };
  }

  return {
    ...base,
    warnings,
    shareOutputsOf(sessions) {
      tree = sessions;
    },
    sharedResources() {
      sharedResources ??= open();
      return sharedResources;
    },
    async close() {
      await Promise.allSettled(opening.map(async (toolset) => (await toolset).close?.()));
      target?.close?.();
      await target?.sandbox?.close();
    },
  };
}
