// The context window, for the front ends: how full a session's is, and compacting it on request.

import { agentInternals } from '../api/agent.ts';
import type { Agent } from '../api/options.ts';
import { openInvocation, withInvocation } from '../api/services.ts';
import type { Invocation } from '../runtime/config.ts';
import { compactContext, measureContext } from '../runtime/model/window.ts';

interface Options {
  signal?: AbortSignal;
  warn?(message: string): void;
}

/** Both need a session that no process is running. */
function withAgent<Result>(work: (invocation: Invocation, session: string) => Promise<Result>) {
  return (agent: Agent, session: string, { signal, warn }: Options = {}): Promise<Result> => {
    const { config, place } = agentInternals(agent);
    const emit: Invocation['emit'] = (event) => event.type === 'warning' && warn?.(event.message);
    const opening = openInvocation(place, { config, context: undefined, signal, emit });
    return withInvocation(opening, (invocation) => work(invocation, session));
  };
}

export const contextUsage = withAgent(measureContext);
export const compactSession = withAgent(compactContext);
