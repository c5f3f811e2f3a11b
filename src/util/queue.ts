/** Runs tasks one at a time, in the order they were added. A task that fails doesn't stop the later ones. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }

  /** Resolves once every task added so far has settled. */
  async drained(): Promise<void> {
    await this.#last;
  }
}
