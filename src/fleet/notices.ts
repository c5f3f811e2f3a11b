// What clients and workers tell one another about a tree. It lies in the database, so no text passes through Temporal.
import type { Board } from '../store/postgres/board.ts';
import type { FolderStamp } from './folder.ts';

/** A client has handed the tree to the workers. */
export interface Assignment {
  kind: 'commission';
  taskQueue: string;
  deadlineAt?: number;
  /** The workspace, as the client saw it. */
  folder?: FolderStamp;
}

export type Notice =
  | Assignment
  /** A person stops the whole tree. */
  | { kind: 'halt' }
  /** A person's message to the root. */
  | { kind: 'letter'; id: string; text: string }
  /** Another agent ends one run. */
  | { kind: 'stop'; session: string; run: number; by: 'agent' | 'cascade'; message: string }
  /** A worker can't serve this session. The rest of the tree stops too, until a person resumes it. */
  | { kind: 'refusal'; session: string; message: string };

export type NoticeBoard = Board<Notice>;

export function topicOf(notice: Notice): string {
  return `${notice.kind}:${'id' in notice ? notice.id : 'session' in notice ? notice.session : ''}`;
}

/** A new commission sweeps away all that was said under the last. */
export function postNotice(board: NoticeBoard, root: string, notice: Notice): Promise<void> {
  return board.post(root, topicOf(notice), notice, notice.kind === 'commission' ? { alone: true } : undefined);
}
