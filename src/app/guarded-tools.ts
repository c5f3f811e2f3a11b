// Offers a target's tools, with their guards, to an outside agent that has its own model, as `belay mcp` does.

import type { AgentOptions } from '../api/options.ts';
import { openWithoutModel, type StoreLocation } from '../api/services.ts';
import { newSessionName } from '../api/session-name.ts';
import { TOOL_BATCH } from '../core/calls.ts';
import type { Target, TargetSource } from '../core/ports/target.ts';
import type { Tool, ToolOutput } from '../core/ports/tool.ts';
import { type DirectCall, directCaller } from '../runtime/direct-calls.ts';
import { rootResources } from '../runtime/root-resources.ts';
import type { JsonObject } from '../util/json.ts';
import { SerialQueue } from '../util/queue.ts';
import { markConnected } from './connected-sessions.ts';

export interface GuardedTools {
  /** The session that records the calls. It is created by the first one. */
  readonly session: string;
  readonly target: Target;
  /** The target's tools and `tool_batch`, without those that are denied. */
  readonly tools: readonly Tool[];
  /** Calls run one at a time. */
  call(call: DirectCall): Promise<Required<Pick<ToolOutput, 'text' | 'images'>> & { failed: boolean }>;
  /** Waits for the calls that are under way. */
  close(): Promise<void>;
}

type Guards = Pick<AgentOptions, 'allow' | 'deny' | 'hooks' | 'hookTimeout'> & { target: TargetSource };

export async function openGuardedTools(
  place: StoreLocation,
  { target: source, allow = [], deny = [], hooks = {}, hookTimeout }: Guards,
  { launch, warn }: { launch: JsonObject; warn(message: string): void },
): Promise<GuardedTools> {
  // `wait` is denied because it would block the caller's other calls. Detecting loops is left to the caller.
  const settings = { loopGuard: false, hookTimeout };
  const parts = { target: source, allow, deny: [...deny, 'wait'], hooks, launch, settings };
  const invocation = await openWithoutModel(place, parts, warn);
  const sharedResources = await invocation.sharedResources().catch(async (error: unknown) => {
    await invocation.close();
    throw error;
  });
  const target = sharedResources.target as Target;
  const { tools } = rootResources(invocation.config, sharedResources, settings);
  const session = newSessionName();
  const callDirectly = directCaller(invocation, session);
  const queue = new SerialQueue();
  let unmark: (() => void) | undefined;

  return {
    session,
    target,
    tools: [...tools.values()].filter((tool) => tool.name === TOOL_BATCH || target.tools.includes(tool)),
    async call(call) {
      const { text, images, failed } = await queue.run(() => {
        call.signal.throwIfAborted();
        unmark ??= markConnected(place.home, session);
        return callDirectly(call);
      });
      const { blobs } = invocation.services.store;
      const loading = images.map(async ({ mediaType, blob }) => {
        const bytes = await blobs.get(blob);
        return bytes ? [{ mediaType, bytes }] : [];
      });
      return { text, images: (await Promise.all(loading)).flat(), failed };
    },
    close: () =>
      queue
        .drained()
        .then(invocation.close)
        .finally(() => unmark?.()),
  };
}
