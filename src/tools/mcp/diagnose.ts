import type { McpEnvironment } from './address.ts';
import type { McpServer } from './config.ts';

interface ServerDiagnosis {
  name: string;
  state: 'ok' | 'failed' | 'disabled';
  /** How many of its tools a run would get. */
  tools: number;
  /** Each says what is wrong and, where that is known, its cure. One that is `ok` may have some too. */
  problems: string[];
}

/** Starts each server as a run would, lists its tools, and ends it. */
export function diagnoseServers(
  servers: Record<string, McpServer>,
  { dir, secretVariables, passEnv = [] }: Pick<McpEnvironment, 'dir' | 'secretVariables'> & { passEnv?: string[] },
): Promise<ServerDiagnosis[]> {
  return Promise.all(
    Object.entries(servers).map(async ([name, server]): Promise<ServerDiagnosis> => {
      const problems: string[] = [];
      if (server.disabled) return { name, state: 'disabled', tools: 0, problems };
      const { openServers } = await import('./server.ts');
      const warn = (problem: string): void => void problems.push(problem);
      const { started, tools, close } = await openServers([[name, server]], { dir, secretVariables, passEnv, warn });
      await close();
      return { name, state: started.length > 0 ? 'ok' : 'failed', tools: tools.length, problems };
    }),
  );
}
