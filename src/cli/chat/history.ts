// The chat's input history, kept in $BELAY_HOME/history.jsonl with API keys redacted.

import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { redactKeys } from '../../app/keys.ts';
import { messageOf } from '../../core/errors.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { tryParseJson } from '../../util/json.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { warn } from '../terminal/streams.ts';

const MAX_ENTRIES = 500;
const MAX_ENTRY_CHARS = 20_000;

/** What the user has sent, in this chat and earlier ones. The file has one JSON string a line. */
export class InputHistory {
  readonly #home: string;
  readonly #file: string;
  #entries: string[] = [];
  /** Set while the user browses with Up and Down: the entry shown, and the draft that it replaced. */
  #browsing: { at: number; draft: string } | undefined;
  #saving: Promise<void> = Promise.resolve();

  constructor(home: string) {
    this.#home = home;
    this.#file = join(home, 'history.jsonl');
  }

  async load(): Promise<void> {
    this.#entries = await this.#read();
  }

  add(text: string): void {
    this.#browsing = undefined;
    const entry = redactKeys(text);
    if (entry === this.#entries.at(-1)) return;
    this.#entries.push(entry);
    if (entry.length <= MAX_ENTRY_CHARS) this.#save(entry);
  }

  /** Returns the entry before or after the one that is shown. After the newest entry, the draft comes back. */
  step(by: -1 | 1, shown: string): string {
    this.#browsing ??= { at: this.#entries.length, draft: shown };
    const browsing = this.#browsing;
    if (shown !== this.#entries[browsing.at]) Object.assign(browsing, { at: this.#entries.length, draft: shown });
    browsing.at = Math.max(0, Math.min(browsing.at + by, this.#entries.length));
    return this.#entries[browsing.at] ?? browsing.draft;
  }

  /** Rereads the file before writing, to keep what other chats have added and to redact keys that are now known. */
  #save(...added: string[]): void {
    this.#saving = this.#saving
      .then(async () => {
        const entries = [...(await this.#read()), ...added].slice(-MAX_ENTRIES);
        await mkdir(this.#home, { recursive: true, mode: 0o700 });
        await writeAtomically(this.#file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''), {
          mode: 0o600,
        });
      })
      .catch((error) => warn(`The history can't be saved in ${this.#file}: ${messageOf(error)}`));
  }

  /** Waits for pending writes. If an entry holds a key that was saved since, the file is rewritten without it. */
  async close(): Promise<void> {
    if (this.#entries.some((entry) => entry !== redactKeys(entry))) this.#save();
    await this.#saving;
  }

  async #read(): Promise<string[]> {
    const rows = (await readFile(this.#file, 'utf8').catch(() => '')).split('\n');
    return rows
      .map(tryParseJson)
      .flatMap((entry) => (typeof entry === 'string' ? redactKeys(stripControls(entry)) : []));
  }
}
