// Finds a GGUF file on Hugging Face, or on the mirror that HF_ENDPOINT names.
import { posix } from 'node:path';
import { codeOf, messageOf } from '../../core/errors.ts';
import { tryParseJson } from '../../core/json.ts';
import { ProviderError } from '../../core/ports/model.ts';
import { oneLine } from '../../core/text.ts';
import { connectionAdvice, proxiedFetch } from '../../system/network.ts';
import { asFields, asText } from '../loose.ts';
import type { Environment } from '../providers.ts';
import { unusableModelError } from './faults.ts';
import { DEFAULT, type HubName } from './source.ts';

const USUAL_TAG = 'Q4_K_M';
const PART_OF_MANY = /-\d{5}-of-\d{5}\.gguf$/i;

export interface HubFile {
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
  const file = choose(
    // An mmproj file is the image encoder of a model, and no model itself.
    files.filter(({ path, bytes }) => /\.gguf$/i.test(path) && !/mmproj/i.test(path) && bytes > 0),
    name,
  );
  const route = `/${repo}/resolve/main/${file.path.split('/').map(encodeURIComponent).join('/')}`;
  return { ...file, open: (fromByte) => get(route, fromByte > 0 ? { range: `bytes=${fromByte}-` } : {}) };
}

function choose<File extends { path: string }>(files: File[], { repo, tag }: HubName): File {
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

export function connectionLost(what: string, cause: unknown): ProviderError {
  const inner = (cause instanceof Error && cause.cause) || cause;
  const message = `${what}: ${messageOf(inner) || codeOf(inner)}. ${connectionAdvice(cause) ?? 'Check the network, and try again.'}`;
  return new ProviderError(message, { kind: 'network' }, { cause });
}
