// Finds a model on the Hugging Face hub and downloads it. A broken download resumes, and the file gets its final name
// only once it is complete and checked. node-llama-cpp's downloader isn't used: it resumes too, but checks no SHA-256,
// so it would accept damaged weights of the right size.

import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, statfs, truncate } from 'node:fs/promises';
import { dirname, posix } from 'node:path';
import { codeOf, messageOf } from '../../core/errors.ts';
import { type PrepareOptions, ProviderError } from '../../core/ports/model.ts';
import { connectionAdvice, proxiedFetch } from '../../system/network.ts';
import { asFields, asText, tryParseJson } from '../../util/json.ts';
import { formatSize, oneLine } from '../../util/text.ts';
import type { Environment } from '../providers.ts';
import { unusableModelError } from './errors.ts';
import { leftoversOf, partialOf } from './install.ts';
import { DEFAULT, type HubName } from './source.ts';

export async function download(file: HubFile, path: string, { signal, onDownload }: PrepareOptions): Promise<void> {
  const report = (bytes: number): void => onDownload({ name: file.path, bytes, totalBytes: file.bytes });
  const partial = partialOf(path);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  // Another process may take a leftover first.
  for (const leftover of await leftoversOf(path)) await rename(leftover, partial).catch(() => {});

  report(0);
  const handle = await open(partial, 'a');
  try {
    await downloadRest(partial, handle, file, report);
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

async function downloadRest(
  path: string,
  handle: FileHandle,
  file: HubFile,
  report: (bytes: number) => void,
): Promise<void> {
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

// Finds a GGUF file on Hugging Face, or on the mirror that HF_ENDPOINT names.

const USUAL_TAG = 'Q4_K_M';
const PART_OF_MANY = /-\d{5}-of-\d{5}\.gguf$/i;

interface HubFile {
  path: string;
  bytes: number;
  /** Empty where the hub states none. */
  sha256: string;
  /** A server may ignore `fromByte`: the status is then 200, and not 206. */
  open(fromByte: number): Promise<Response>;
}

export async function findOnHub(name: HubName, env: Environment, signal: AbortSignal): Promise<HubFile> {
  const { repo } = name;
  const endpoint = (env.HF_ENDPOINT?.trim() || 'https://huggingface.co').replace(/\/+$/, '');
  const address = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (!address || !/^https?:$/.test(address.protocol) || address.username || address.password) {
    throw unusableModelError('HF_ENDPOINT must be an http or https address, with no password in it.');
  }
  const token = env.HF_TOKEN?.trim();
  if (token && /[^\x21-\x7e]/.test(token))
    throw unusableModelError('HF_TOKEN holds a character that no token has. Copy it again.');

  /** Files come by a redirect to another host, to which `fetch` doesn't pass the token. */
  const get = async (route: string, headers = {}): Promise<Response> => {
    const response = await proxiedFetch(endpoint + route, {
      headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
      signal,
    }).catch((cause) => {
      throw connectionLost(`${address.origin} can't be reached for ${repo}`, cause);
    });
    if (response.ok) return response;
    await response.body?.cancel();
    // The file is shorter than what was fetched of it, so that part is worthless.
    if (response.status === 416 && 'range' in headers) return get(route);
    const answer = `${address.origin} answered ${response.status} for ${repo}.`;
    if (response.status === 429 || response.status >= 500) {
      throw new ProviderError(`${answer} Try again later.`, { kind: 'network' });
    }
    if (DEFAULT.id.startsWith(`${repo}:`)) {
      const waysOut = 'Set HF_ENDPOINT to a mirror, or fetch a model yourself and name it as local/FILE.gguf.';
      throw unusableModelError(`${answer} That model is public, so a proxy may be in the way. ${waysOut}`);
    }
    throw unusableModelError(`${answer} Check the name, and set HF_TOKEN if the model is gated or private.`);
  };

  const listing = await get(`/api/models/${repo}/tree/main?recursive=true`);
  const entries = tryParseJson(await listing.text().catch(() => ''));
  if (!Array.isArray(entries))
    throw unusableModelError(`${address.origin} sent no list of files for ${repo}. Check HF_ENDPOINT.`);
  const files = entries
    .map(asFields)
    .map(({ path, size, lfs }) => ({ path: asText(path), bytes: Number(size), sha256: asText(asFields(lfs).oid) }));
  const file = chooseFile(
    // An mmproj file is the image encoder of a model, and no model itself.
    files.filter(({ path, bytes }) => /\.gguf$/i.test(path) && !/mmproj/i.test(path) && bytes > 0),
    name,
  );
  const route = `/${repo}/resolve/main/${file.path.split('/').map(encodeURIComponent).join('/')}`;
  return { ...file, open: (fromByte) => get(route, fromByte > 0 ? { range: `bytes=${fromByte}-` } : {}) };
}

function chooseFile<File extends { path: string }>(files: File[], { repo, tag }: HubName): File {
  if (files.length === 0)
    throw unusableModelError(`${repo} holds no GGUF file. Such repositories usually end in -GGUF.`);
  const whole = files.filter(({ path }) => !PART_OF_MANY.test(path));
  const wanted = `${(tag ?? USUAL_TAG).toLowerCase().replace(/\.gguf$/, '')}.gguf`;
  const nameOf = ({ path }: File): string => posix.basename(path).toLowerCase();
  const [match] = whole
    .filter((file) => nameOf(file) === wanted || ['-', '.', '_'].some((mark) => nameOf(file).endsWith(mark + wanted)))
    .sort((a, b) => a.path.length - b.path.length);
  const chosen = match ?? (tag === undefined && whole.length === 1 ? whole[0] : undefined);
  if (chosen) return chosen;
  const wayOut = whole.length
    ? `Write local/${repo}:FILE with one of ${oneLine(whole.map(({ path }) => posix.basename(path)).join(', '), 1000)}`
    : 'Its models come in parts: download them yourself, and name the first as local/FILE.gguf.';
  throw unusableModelError(`${repo} has no single file for ${tag ?? USUAL_TAG}. ${wayOut}`);
}

function connectionLost(what: string, cause: unknown): ProviderError {
  const inner = (cause instanceof Error && cause.cause) || cause;
  const message = `${what}: ${messageOf(inner) || codeOf(inner)}. ${connectionAdvice(cause) ?? 'Check the network, and try again.'}`;
  return new ProviderError(message, { kind: 'network' }, { cause });
}
