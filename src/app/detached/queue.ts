// The detached runs of one home, in the order in which they began. Only the first few may work at once.
//
// Each run has a ticket: a file that names its processes, and whose name gives its place. There is no lock to go stale.
// A ticket counts for as long as one of its processes lives.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import type { StoreLocation } from '../../api/services.ts';
import type { ProcessIdentity } from '../../core/ports/process.ts';
import { nameOfStore } from '../../core/store-choice.ts';
import { ifPresent, namesIn, replaceFile } from '../../store/disk.ts';
import { isAlive, processSpace } from '../../system/identity.ts';
import { fingerprint } from '../../util/hash.ts';
import { isRecord, tryParseJson } from '../../util/json.ts';

export interface Ticket {
  session: string;
  /** A fingerprint, since a database's address is not for a file. */
  store: string;
  processes: ProcessIdentity[];
  isQueued: boolean;
}

const TICKET_FILE = /^\d{12}-[\da-f-]{36}\.json$/;
/** Asking whether a process lives is slow on macOS and Windows, so a yes is cached for this long. */
const ALIVE_CACHE_MS = 2000;

export const storeKeyOf = ({ store }: StoreLocation): string => fingerprint(nameOfStore(store));

export class Queue {
  readonly #folder: string;
  readonly #seenAliveAt = new Map<string, number>();

  constructor(home: string) {
    // Machines and containers that share a home can't see each other's processes, so each has a queue of its own.
    this.#folder = join(home, 'detached', fingerprint(processSpace()));
  }

  /** Takes the last place, and returns the ticket's name. */
  join(ticket: Ticket): string {
    for (;;) {
      const place = Number.parseInt(this.#names().at(-1) ?? '0', 10) + 1;
      const name = `${String(place).padStart(12, '0')}-${randomUUID()}.json`;
      this.update(name, ticket);
      // A run behind this one may have counted those ahead of it before this ticket was there.
      if (this.#names().at(-1) === name) return name;
      this.leave(name);
    }
  }

  update(name: string, ticket: Ticket): void {
    replaceFile(join(this.#folder, name), Buffer.from(JSON.stringify(ticket)));
  }

  leave(name: string): void {
    fs.rmSync(join(this.#folder, name), { force: true });
  }

  /** Whether fewer than `maxParallel` runs are ahead of this one. */
  hasTurn(name: string, maxParallel: number): boolean {
    let ahead = 0;
    for (const other of this.#names()) {
      if (other >= name) break;
      if (this.#isLive(other, this.#read(other)) && ++ahead >= maxParallel) return false;
    }
    return true;
  }

  /** The ticket of a session whose run is working, is queued, or is being taken over after a crash. */
  find(place: StoreLocation, session: string): Ticket | undefined {
    const store = storeKeyOf(place);
    for (const name of this.#names()) {
      const ticket = this.#read(name);
      if (ticket?.session === session && ticket.store === store && this.#isLive(name, ticket)) return ticket;
    }
    return undefined;
  }

  #names(): string[] {
    return namesIn(this.#folder)
      .filter((name) => TICKET_FILE.test(name))
      .sort();
  }

  #read(name: string): Ticket | undefined {
    const value = tryParseJson(ifPresent(() => fs.readFileSync(join(this.#folder, name), 'utf8')) ?? '');
    return isRecord(value) && Array.isArray(value.processes) ? (value as unknown as Ticket) : undefined;
  }

  /** Removes a ticket whose processes have all gone, as after a restart of the machine. */
  #isLive(name: string, ticket: Ticket | undefined): boolean {
    if (!ticket) return false;
    if (performance.now() - (this.#seenAliveAt.get(name) ?? -Infinity) < ALIVE_CACHE_MS) return true;
    if (ticket.processes.some(isAlive)) {
      this.#seenAliveAt.set(name, performance.now());
      return true;
    }
    // Its processes may have been replaced since it was read.
    const now = this.#read(name);
    if (JSON.stringify(now) !== JSON.stringify(ticket)) return this.#isLive(name, now);
    this.leave(name);
    return false;
  }
}
