// The inbox of the SQLite and file stores: one file for each notice, in a folder beside the session's captures.
// A table would make a sender wait for SQLite's write lock, which the very process that it wants to stop may hold.
import fs from 'node:fs';
import { join } from 'node:path';
import { BelayError } from '../core/errors.ts';
import type { Notice } from '../core/ports/inbox.ts';
import { sha256 } from '../util/hash.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import type { InboxBackend } from './backend.ts';
import { ifPresent, namesIn, replaceFile, syncFolder } from './disk.ts';
import { inboxFolder } from './session-files.ts';

const NOTICE_FILE = /^[0-9a-f]{64}\.json$/;

interface StoredNotice {
  /** Higher than that of every notice that was there when it was posted. Clocks play no part in the order. */
  position: number;
  topic: string;
  notice: Notice;
}

export function fileInbox(storeFolder: string): InboxBackend {
  const pathOf = (root: string, topic: string): string => join(inboxFolder(storeFolder, root), `${sha256(topic)}.json`);

  return {
    post(root, topic, notice) {
      const others = readFolder(inboxFolder(storeFolder, root));
      const position = others.find((other) => other.topic === topic)?.position ?? (others.at(-1)?.position ?? 0) + 1;
      const stored: StoredNotice = { position, topic, notice };
      replaceFile(pathOf(root, topic), Buffer.from(JSON.stringify(stored)));
    },
    withdraw(root, topic) {
      ifPresent(() => {
        fs.unlinkSync(pathOf(root, topic));
        syncFolder(inboxFolder(storeFolder, root));
      });
    },
    read: (root) => readFolder(inboxFolder(storeFolder, root)).map(({ notice }) => notice),
  };
}

/** Oldest first. */
function readFolder(folder: string): StoredNotice[] {
  // A run reads its inbox before every step, and most never have one. This is far cheaper than catching ENOENT.
  if (!fs.existsSync(folder)) return [];
  return namesIn(folder)
    .filter((name) => NOTICE_FILE.test(name))
    .flatMap((name) => ifPresent(() => readNotice(join(folder, name))) ?? [])
    .sort((a, b) => a.position - b.position);
}

function readNotice(path: string): StoredNotice {
  const value = tryParseJson(fs.readFileSync(path, 'utf8'));
  if (isRecord(value) && isRecord(value.notice)) return value as unknown as StoredNotice;
  throw new BelayError('store', `The message or stop request ${path} is damaged. Delete it, and send it again.`);
}
