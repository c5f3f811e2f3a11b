/** Runs one piece of work at a time, in the order of asking. One that fails holds up none of the rest. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }

  /** Resolves once all that was asked for until now is over. */
  async drained(): Promise<void> {
    await this.#last;
  }
}
