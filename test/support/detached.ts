// Finds the processes of a home's detached runs, and ends those that a test leaves.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Ticket } from '../../src/app/detached/queue.ts';
import { ifPresent } from '../../src/store/disk.ts';
import { isAlive } from '../../src/system/identity.ts';
import { until } from './cli.ts';

export function detachedRuns(home: string) {
  const folder = join(home, 'detached');

  function tickets(): Ticket[] {
    const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
    return names
      .filter((name) => name.endsWith('.json'))
      .flatMap((name) => ifPresent(() => JSON.parse(readFileSync(join(folder, name), 'utf8'))) ?? []);
  }

  /** As a power cut would. Standbys go first, and a worker that replaces one meanwhile is caught in the next round. */
  function killAll(): Promise<void> {
    return until('every detached process to go', () => {
      const alive = tickets().flatMap(({ processes }) => processes.toReversed().filter(isAlive));
      for (const { pid } of alive) kill(pid);
      return alive.length === 0;
    });
  }

  onTestFinished(killAll);
  return {
    tickets,
    killAll,
    /** The worker, then the standby. */
    processesOf: (session: string) => tickets().findLast((ticket) => ticket.session === session)?.processes ?? [],
  };
}

/** False if the process had ended by itself. */
export function kill(pid: number): boolean {
  try {
    return process.kill(pid, 'SIGKILL');
  } catch {
    return false;
  }
}
