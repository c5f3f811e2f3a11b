// Whoever is notified. The process may crash before, during or after each delivery, and a delivery may fail.
import type { Notifier } from '../../src/core/ports/notifier.ts';
import type { AgentConfig } from '../../src/runtime/config.ts';
import type { Process } from './process.ts';

export function notifyOf(process: Process): AgentConfig['notify'] {
  const notifiers = process.universe.scenario.notifiers.map((name) => notifierOf(process, name));
  return notifiers.length > 0 ? { notifiers, nextCommand: ({ session }) => `belay attach ${session}` } : undefined;
}

function notifierOf(process: Process, name: string): Notifier {
  const { universe } = process;
  return {
    name,
    secrets: [],
    async send(notification, { signal }) {
      await process.spendTime('a notification', signal);
      if (universe.injects('notifierFault')) {
        process.hasMetFault = true;
        universe.count('notifier fault');
        throw new Error('it answered 503.');
      }
      await process.act('a notification', () => {
        process.trace(`notify ${name} ${JSON.stringify(notification)}`);
        universe.notified.push({ notifier: name, notification });
      });
    },
  };
}
