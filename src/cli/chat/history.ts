import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { processRedactor } from '../../api/keys.ts';
import { messageOf } from '../../core/errors.ts';
import { REDACTED } from '../../core/redaction.ts';
import { writeAtomically } from '../../system/atomic-write.ts';
import { tryParseJson } from '../../util/json.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { warn } from '../terminal/streams.ts';

const MOST_ENTRIES = 500;
const MOST_ENTRY_CHARS = 20_000;
/** How the keys of all the hosted providers begin. */
const KEY_SHAPE = /\bsk-[\w-]{16,}/g;

/** Hides the keys that Belay knows, and whatever looks like one. */
export function withoutKeys(text: string): string {
  return processRedactor().redact(text).replace(KEY_SHAPE, REDACTED);
}

/** What the person has sent, in this chat and earlier ones. The file has one JSON string a line. */
export class InputHistory {
  readonly #home: string;
  readonly #file: string;
  #entries: string[] = [];
  /** Set while the person goes through the entries: where they are, and what they had been writing. */
  #visit: { at: number; draft: string } | undefined;
  #saving: Promise<void> = Promise.resolve();

  constructor(home: string) {
    this.#home = home;
    this.#file = join(home, 'history.jsonl');
  }

  async load(): Promise<void> {
    this.#entries = await this.#read();
  }

  add(text: string): void {
    this.#visit = undefined;
    const entry = withoutKeys(text);
    if (entry === this.#entries.at(-1)) return;
    this.#entries.push(entry);
    if (entry.length <= MOST_ENTRY_CHARS) this.#save(entry);
  }

  /** The entry before or after the one that is shown. Past the newest comes the draft again. */
  step(by: -1 | 1, shown: string): string {
    this.#visit ??= { at: this.#entries.length, draft: shown };
    const visit = this.#visit;
    if (shown !== this.#entries[visit.at]) Object.assign(visit, { at: this.#entries.length, draft: shown });
    visit.at = Math.max(0, Math.min(visit.at + by, this.#entries.length));
    return this.#entries[visit.at] ?? visit.draft;
  }

  /** Reads the file afresh, which keeps what other chats have added, and hides keys that have become known since. */
  #save(...added: string[]): void {
    this.#saving = this.#saving
      .then(async () => {
        const entries = [...(await this.#read()), ...added].slice(-MOST_ENTRIES);
        await mkdir(this.#home, { recursive: true, mode: 0o700 });
        await writeAtomically(this.#file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''), {
          mode: 0o600,
        });
      })
      .catch((error) => warn(`The history can't be saved in ${this.#file}: ${messageOf(error)}`));
  }

  /** Waits for the file, and writes it once more if a key in it has become known meanwhile. */
  async close(): Promise<void> {
    if (this.#entries.some((entry) => entry !== withoutKeys(entry))) this.#save();
    await this.#saving;
  }

  async #read(): Promise<string[]> {
    const rows = (await readFile(this.#file, 'utf8').catch(() => '')).split('\n');
    return rows
      .map(tryParseJson)
      .flatMap((entry) => (typeof entry === 'string' ? withoutKeys(stripControls(entry)) : []));
  }
}
