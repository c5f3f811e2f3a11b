// Downloads weights. They get their name only once they are whole, and a download that broke off goes on from there.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, statfs, truncate } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type PrepareOptions, ProviderError } from '../../core/ports/model.ts';
import { formatSize } from '../../core/text.ts';
import { unusableModelError } from './faults.ts';
import { connectionLost, type HubFile } from './hub.ts';
import { leftoversOf, partialOf } from './leftovers.ts';

export async function download(file: HubFile, path: string, { signal, onDownload }: PrepareOptions): Promise<void> {
  const report = (bytes: number): void => onDownload({ name: file.path, bytes, totalBytes: file.bytes });
  const partial = partialOf(path);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  // Another process may take a leftover first.
  for (const leftover of await leftoversOf(path)) await rename(leftover, partial).catch(() => {});

  report(0);
  const handle = await open(partial, 'a');
  try {
    await fill(partial, handle, file, report);
    await handle.sync();
  } finally {
    await handle.close();
  }
  if (!(await isIntact(partial, file, signal))) {
    await rm(partial);
    const message = `${file.path} arrived damaged, and was thrown away. Try again.`;
    throw new ProviderError(message, { kind: 'network' });
  }
  await rename(partial, path);
  report(file.bytes);
}

async function fill(path: string, handle: FileHandle, file: HubFile, report: (bytes: number) => void): Promise<void> {
  let bytes = (await handle.stat()).size;
  if (bytes >= file.bytes) return;
  const { bavail, bsize } = await statfs(dirname(path));
  if (bavail * bsize < file.bytes - bytes) {
    const lack = `${file.path} needs ${formatSize(file.bytes - bytes)}, and ${dirname(path)} has ${formatSize(bavail * bsize)} free.`;
    throw unusableModelError(`${lack} Make room, or set BELAY_HOME to a folder on another disk.`);
  }
  const response = await file.open(bytes);
  if (response.status !== 206 && bytes > 0) {
    await truncate(path);
    bytes = 0;
  }
  const percentOf = (done: number): number => Math.floor((100 * done) / file.bytes);
  const brokeOff = (cause: unknown): Error =>
    connectionLost(`The download broke off after ${formatSize(bytes)}`, cause);
  const reader = response.body?.getReader();
  while (reader && bytes <= file.bytes) {
    const { value } = await reader.read().catch((cause) => Promise.reject(brokeOff(cause)));
    if (!value) break;
    await handle.appendFile(value);
    bytes += value.length;
    if (bytes < file.bytes && percentOf(bytes) > percentOf(bytes - value.length)) report(bytes);
  }
  await reader?.cancel();
  if (bytes < file.bytes) throw brokeOff('the file ended early');
}

async function isIntact(path: string, { bytes, sha256 }: HubFile, signal: AbortSignal): Promise<boolean> {
  const hash = createHash('sha256');
  const stream = createReadStream(path, { signal, highWaterMark: 1 << 20 });
  for await (const piece of stream) hash.update(piece);
  return stream.bytesRead === bytes && (!sha256 || hash.digest('hex') === sha256);
}
