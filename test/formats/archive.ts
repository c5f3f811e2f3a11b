// A fixture from format 2 on: a Belay home and its projects, as one gzipped JSON file. Git couldn't hold them as plain
// files, since they include a repository.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';
import { openSqlite } from '../../src/system/sqlite.ts';

/** Where a fixture is made. The home is `belay-home` in it, and each other folder is a project. */
export const ORIGIN = '/tmp/belay-fixture';
export const DATABASE = 'belay-home/sqlite/belay.db';
/** The PostgreSQL store, as statements that fill an empty database. */
export const DUMP = 'postgres.sql';

/** By path. Null is a folder. */
export type Archive = Record<string, string | { base64: string } | null>;

export const FIXTURES = fileURLToPath(new URL('../fixtures', import.meta.url));
const fileOf = (format: number, store: string) => join(FIXTURES, `format-${format}-${store}.json.gz`);

export const readArchive = (format: number, store: string): Archive =>
  JSON.parse(gunzipSync(fs.readFileSync(fileOf(format, store))).toString());

export const writeArchive = (format: number, store: string, archive: Archive) =>
  fs.writeFileSync(fileOf(format, store), gzipSync(JSON.stringify(archive, null, 1), { level: 9 }));

/** Unpacks a fixture into `root`, and changes its paths, and the names that are hashes of them, to suit. */
export function unpack(archive: Archive, root: string): void {
  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
  const folders = Object.keys(archive).filter((path) => archive[path] === null);
  const hashes = folders.map((folder) => [ORIGIN, root].map((top) => sha256(join(top, folder))));
  const renamed = (path: string) =>
    hashes.reduce((name, [was, now]) => name.replaceAll(was, now).replaceAll(was.slice(0, 16), now.slice(0, 16)), path);

  for (const [name, content] of Object.entries(archive)) {
    const path = join(root, renamed(name));
    fs.mkdirSync(content === null ? path : dirname(path), { recursive: true });
    if (content === null) continue;
    if (typeof content !== 'string') fs.writeFileSync(path, Buffer.from(content.base64, 'base64'));
    // A journal has the hash of each capture, so those stay as they are.
    else fs.writeFileSync(path, /capture-\d+\.json$/.test(name) ? content : content.replaceAll(ORIGIN, root));
    if (/lease-\d+$/.test(name)) fs.utimesSync(path, 0, 0);
  }
  if (!archive[DATABASE]) return;
  const database = openSqlite(join(root, DATABASE), { readOnly: false });
  database.run('UPDATE entries SET entry = replace(entry, arg(0), arg(1))', ORIGIN, root);
  database.close();
}
