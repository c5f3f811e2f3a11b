import { startedRun } from '../api/run.ts';
import type { Run } from '../api/types.ts';
import type { RunEvent, RunResult } from '../core/run-events.ts';

type Work = (emit: (event: RunEvent) => void, handedOver: () => void) => Promise<RunResult>;

/** The starts and resumes that haven't reached the workers yet. A stop or a message mustn't overtake one. */
export class PendingStarts {
  readonly #pending = new Set<{ session: string; done: Promise<void> }>();

  start<Output>(session: string, work: Work): Run<Output> {
    let handedOver = (): void => {};
    const done = new Promise<void>((resolve) => {
      handedOver = resolve;
    });
    const departure = { session, done };
    this.#pending.add(departure);
    void done.then(() => this.#pending.delete(departure));
    return startedRun(session, (emit) => work(emit, handedOver).finally(handedOver));
  }

  async settled(session: string): Promise<void> {
    await Promise.all([...this.#pending].filter((each) => each.session === session).map(({ done }) => done));
  }
}
