// Notices to whoever works on a tree of agents. Anyone may post one, while a journal takes only its owner's entries.
import { toStoreError } from '../errors.ts';
import { PostgresDatabase } from './database.ts';
import { IS_HELD } from './presence.ts';

const POST = `
  INSERT INTO belay.notices (root, topic, notice) VALUES ($1, $2, $3)
  ON CONFLICT (root, topic) DO UPDATE SET notice = $3`;
const POST_ALONE = `WITH others AS (DELETE FROM belay.notices WHERE root = $1 AND topic <> $2) ${POST}`;
const SURVEY = `
  SELECT (SELECT json_object_agg(topic, notice::json ORDER BY place) FROM belay.notices WHERE root = $1) AS notices,
    (SELECT json_agg(json_build_object('session', id, 'lastSeq', last_seq, 'isOwned', ${IS_HELD}))
     FROM belay.sessions s WHERE id = ANY($2)) AS heads`;

interface Head {
  session: string;
  lastSeq: number;
  isOwned: boolean;
}

export interface Board<Notice> {
  /** Takes the place of an earlier notice on the same topic, or with `alone` of all the tree's notices. */
  post(root: string, topic: string, notice: Notice, options?: { alone: true }): Promise<void>;
  withdraw(root: string, topic: string): Promise<void>;
  /** The tree's notices, oldest first, and where these sessions stood at that same moment. */
  survey(root: string, sessions: readonly string[]): Promise<{ notices: Notice[]; heads: Head[] }>;
  close(): Promise<void>;
}

export async function openBoard<Notice>(url: string): Promise<Board<Notice>> {
  const database = await PostgresDatabase.use(url);
  const fail = (error: unknown): never => {
    throw toStoreError(error, "use the fleet's notices", database.name);
  };
  return {
    async post(root, topic, notice, options) {
      await database.write(options?.alone ? POST_ALONE : POST, root, topic, JSON.stringify(notice)).catch(fail);
    },
    async withdraw(root, topic) {
      await database.write('DELETE FROM belay.notices WHERE root = $1 AND topic = $2', root, topic).catch(fail);
    },
    async survey(root, sessions) {
      type Row = { notices: Record<string, Notice> | null; heads: Head[] | null };
      const [row] = await database.read<Row>(SURVEY, root, sessions).catch(fail);
      return { notices: Object.values(row?.notices ?? {}), heads: row?.heads ?? [] };
    },
    close: () => database.close(),
  };
}
