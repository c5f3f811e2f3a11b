// Where a store keeps its blobs and captures: in its folder, unless its backend keeps them itself.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { ContentStore } from './backend.ts';
import { freeBlobs, getBlob, listBlobs, putBlob } from './blobs.ts';
import { capturePath, readCaptureFile, writeCaptureFile } from './session-files.ts';

export function fileContentStore(root: string): ContentStore {
  const blobs = join(root, 'blobs');
  return {
    place: root,
    exists: () => existsSync(root),
    putBlob: (bytes) => putBlob(blobs, bytes),
    getBlob: (hash) => getBlob(blobs, hash),
    listBlobs: () => listBlobs(blobs),
    freeBlobs: (hashes, sinceMs) => freeBlobs(blobs, hashes, sinceMs),
    capturePath: (session, run) => capturePath(root, session, run),
    writeCapture: (session, run, bytes) => writeCaptureFile(capturePath(root, session, run), bytes),
    readCapture: (session, run) => readCaptureFile(capturePath(root, session, run)),
  };
}
