// Parses a `local/…` model name into the path of its weights, without using the network.
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { BelayError } from '../../core/errors.ts';
import { oneLine } from '../../util/text.ts';

/** What `local` alone stands for. docs/models.md says why. */
export const DEFAULT = { id: 'unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M', bytes: 2_497_281_120 };

const HUB_LINK = /^(?:https?:\/\/)?(?:huggingface|hf)\.co\/([^/]+\/[^/?#]+)(?:[^?#]*\/([^/?#]+\.gguf))?/i;
const ON_HUB = /^(\w[\w.-]{0,95})\/(\w[\w.-]{0,95})(?::(\w[\w.-]{0,150}))?$/;

export interface HubName {
  repo: string;
  /** A quantisation, such as `Q8_0`, or the name of a file. */
  tag: string | undefined;
}

export interface ModelSource {
  id: string;
  /** Where the weights are, or will be. Only a whole, checked download gets this path. */
  path: string;
  hub?: HubName;
}

export function isEmbedded(name: string): boolean {
  return /^local(\/|$)/.test(name.trim());
}

export function parseModelSource(name: string, home: string): ModelSource {
  const id = idOf(name);
  const path = fileOf(id);
  if (path) return { id: basename(path), path };
  const [, owner, repo, tag] = ON_HUB.exec(id) ?? [];
  if (!owner || !repo) {
    throw new BelayError(
      'usage',
      `"${oneLine(name)}" names no model. Write local, local/OWNER/REPO or local/OWNER/REPO:Q8_0 for one on ` +
        'Hugging Face, or local/FILE.gguf.',
    );
  }
  const file = `${tag?.replace(/\.gguf$/i, '') ?? 'default'}.gguf`;
  return { id, path: join(home, 'local', 'models', owner, repo, file), hub: { repo: `${owner}/${repo}`, tag } };
}

/** The same model, named so that it is found from any folder. */
export function absoluteModelName(name: string): string {
  const path = isEmbedded(name) && fileOf(idOf(name));
  return path ? `local/${path}` : name;
}

function idOf(name: string): string {
  const id = name.trim() === 'local' ? DEFAULT.id : name.trim().slice('local/'.length);
  const [, repo, file] = HUB_LINK.exec(id) ?? [];
  return repo ? [repo, file ?? []].flat().join(':') : id;
}

/** The name alone decides, so that a mistyped path is never sent to the hub, and no file can pose as a repository. */
function fileOf(id: string): string | undefined {
  if (!/\.gguf$/i.test(id) || ON_HUB.exec(id)?.[3]) return undefined;
  return resolve(id.replace(/^~(?=[\\/])/, homedir));
}
