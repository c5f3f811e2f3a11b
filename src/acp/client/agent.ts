// `--agent`: another coding agent, driven over the Agent Client Protocol, in place of Belay's model and tools.

import type { Model } from '../../core/ports/model.ts';
import { OUTSIDE_PREFIX, type OutsideAgent, type OutsideSession } from '../../core/ports/outside-agent.ts';
import type { TargetHost } from '../../core/ports/target.ts';
import type { Toolset } from '../../core/ports/tool.ts';
import { type AnalyseCommand, toolsOfAgent } from './calls.ts';
import type { Connection } from './connection.ts';
import { agentCommandOf, checkIsInstalled } from './known-agents.ts';

/** Starts nothing: the agent is first needed for a turn, and a replay or the check of a saved answer takes none. */
export function agentToolset(given: string, host: TargetHost, dir: string, analyse: AnalyseCommand): Toolset {
  let connection: Connection | undefined;
  let session: OutsideSession | undefined;

  const outside: OutsideAgent = {
    async open(request) {
      if (connection?.isAlive && session && session.id === request.resume) return session;
      await outside.close();
      connection = new (await import('./connection.ts')).Connection(agentCommandOf(given), host);
      session = await connection.open(request);
      return session;
    },
    async close() {
      const closing = connection;
      connection = session = undefined;
      await closing?.close();
    },
  };
  return { tools: toolsOfAgent(dir, analyse), outside, close: outside.close };
}

/** What names the agent wherever a run names its model. Throws a usage error if it isn't installed. */
export function agentAsModel(given: string, dir: string): Model {
  checkIsInstalled(agentCommandOf(given), dir);
  const name = OUTSIDE_PREFIX + given;
  return {
    name,
    provider: 'acp',
    origin: name,
    keyCount: 1,
    contextWindow: Number.POSITIVE_INFINITY,
    seesImages: true,
    isLocal: false,
    truncatesSilently: false,
    price: undefined,
    mayReportCost: true,
    thinks: () => false,
    complete: () => Promise.reject(new Error('An outside agent takes whole turns, and no single request.')),
  };
}
