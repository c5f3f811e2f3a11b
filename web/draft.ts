// The message that the user is still writing. It survives a reload: the text in the tab's own storage, and the
// attachments, which are too large for that, in IndexedDB.
import { useMemo } from 'preact/hooks';
import { LIMITS, MB } from '../src/core/limits.ts';
import { MAX_ATTACHMENTS } from '../src/server/protocol.ts';
import { tryParseJson } from '../src/util/json.ts';
import { Signal, useSignal } from './signal.ts';

export interface Attachment {
  name: string;
  /** In base64. */
  data: string;
}

interface Writing {
  text: string;
  /** The Idempotency-Key. It changes with every edit, so only the very same message is taken for a repeat. */
  key: string;
  /** What the page was asking when the first character was typed. */
  replyTo?: string;
}

export class Draft {
  readonly writing: Signal<Writing>;
  readonly attachments = new Signal<Attachment[]>([]);
  readonly #name: string;
  /** Settles once every attachment so far has been read. */
  #reading: Promise<unknown>;

  constructor(name: string) {
    this.#name = `belay-draft:${name}`;
    const stored = tryParseJson(sessionStorage.getItem(this.#name) ?? '') as Writing | undefined;
    this.writing = new Signal(stored ?? { text: '', key: crypto.randomUUID() });
    this.#reading = inDatabase<Attachment[] | undefined>((store) => store.get(this.#name)).then((attachments) => {
      this.attachments.value = attachments ?? [];
    });
  }

  /** `asking` is what the page asks now. It counts only for a message that begins here. */
  write(text: string, asking?: string): void {
    const before = this.writing.value;
    this.writing.value = { text, key: crypto.randomUUID(), replyTo: before.text ? before.replyTo : asking };
    try {
      sessionStorage.setItem(this.#name, JSON.stringify(this.writing.value));
    } catch {
      // Too large to keep over a reload, which doesn't stop it from being sent.
      sessionStorage.removeItem(this.#name);
    }
  }

  /** Adds all of the files, or rejects and adds none. */
  attach(files: File[]): Promise<void> {
    const added = this.#reading.then(async () => {
      if (this.attachments.value.length + files.length > MAX_ATTACHMENTS) {
        throw new Error(`A message takes at most ${MAX_ATTACHMENTS} attachments. Choose fewer, or name their folder.`);
      }
      const read = await Promise.all(files.map(encode));
      await this.#keep([...this.attachments.value, ...read]);
    });
    this.#reading = added.catch(() => {});
    return added;
  }

  detach(gone: Attachment[]): Promise<unknown> {
    return this.#keep(this.attachments.value.filter((attachment) => !gone.includes(attachment)));
  }

  async whenRead(): Promise<Attachment[]> {
    await this.#reading;
    return this.attachments.value;
  }

  async #keep(attachments: Attachment[]): Promise<void> {
    await inDatabase((store) =>
      attachments.length > 0 ? store.put(attachments, this.#name) : store.delete(this.#name),
    );
    this.attachments.value = attachments;
    this.write(this.writing.value.text);
  }
}

export function useDraft(name: string): { draft: Draft; text: string; attachments: Attachment[] } {
  const draft = useMemo(() => new Draft(name), [name]);
  return { draft, text: useSignal(draft.writing).text, attachments: useSignal(draft.attachments) };
}

/** Resolves to undefined where the browser refuses, as when its disk is full. The draft then lasts until a reload. */
function inDatabase<Result>(work: (store: IDBObjectStore) => IDBRequest): Promise<Result | undefined> {
  return new Promise((resolve) => {
    const opening = indexedDB.open('belay');
    opening.onupgradeneeded = () => opening.result.createObjectStore('attachments');
    opening.onerror = () => resolve(undefined);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction('attachments', 'readwrite');
      const request = work(transaction.objectStore('attachments'));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => resolve(undefined);
      opening.result.close();
    };
  });
}

function encode(file: File): Promise<Attachment> {
  const { name, size } = file;
  return new Promise((resolve, reject) => {
    if (size > LIMITS.attachmentBytes)
      throw new Error(`${name} is larger than ${LIMITS.attachmentBytes / MB} MB, the limit.`);
    const reader = new FileReader();
    reader.onload = () => resolve({ name, data: String(reader.result).split(';base64,')[1] ?? '' });
    reader.onerror = () => reject(new Error(`${name} can't be read. Is it a folder?`));
    reader.readAsDataURL(file);
  });
}
