// The embedded model: a GGUF file, run in this process.
import { existsSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { BelayError, codeOf, messageOf } from '../../core/errors.ts';
import type { Message } from '../../core/messages.ts';
import { type Model, type PrepareOptions, ProviderError } from '../../core/ports/model.ts';
import { unlessAborted } from '../../util/abort.ts';
import { fingerprint } from '../../util/hash.ts';
import { SerialQueue } from '../../util/queue.ts';
import type { Environment } from '../providers.ts';
import { withTextTools } from '../text-tools.ts';
import { download, findOnHub } from './download.ts';
import { type Chats, generate, loadEngine } from './engine.ts';
import { unusableModelError } from './errors.ts';
import { findEngine, installEngine } from './install.ts';
import { type ModelSource, parseModelSource } from './source.ts';

const WINDOW_TOKENS = 16_384;
const MISSING = "it doesn't exist. What follows local/ is the whole path, as in local/m.gguf or local//opt/m.gguf";

/** Weights stay loaded for as long as the process lives, and so does the cache of the last prompt. */
const loaded = new Map<string, Chats>();
const queue = new SerialQueue();

interface Options {
  env: Environment;
  home: string;
  contextWindow?: number | undefined;
}

/** Fetches and loads nothing: `prepare` does. */
export async function embeddedModel(
  name: string,
  { env, home, contextWindow = WINDOW_TOKENS }: Options,
): Promise<Model> {
  const source = parseModelSource(name, home);
  if (!source.hub) await checkFile(source.path);
  const key = `${contextWindow} ${source.path}`;

  async function ready(preparation: PrepareOptions): Promise<void> {
    if (loaded.has(key)) return;
    const engine = await fetchMissing(source, env, home, preparation).catch((error) => {
      throw error instanceof ProviderError
        ? error
        : unusableModelError(`${source.id} can't be set up: ${messageOf(error)}`);
    });
    loaded.set(key, await loadEngine(engine, source.path, contextWindow));
  }

  const model = withTextTools({
    name: `local/${source.id}`,
    provider: 'local',
    origin: `local/${source.id}@${fingerprint(source.path)}`,
    keyCount: 1,
    contextWindow,
    seesImages: false,
    isLocal: true,
    isSmall: true,
    // Tools as text are called by name, wherever they were described.
    defersTools: true,
    truncatesSilently: false,
    price: { input: 0, output: 0 },
    thinks: (budget) => Boolean(budget),
    prepare: async (preparation) =>
      loaded.has(key) ? undefined : withEngine(preparation.signal, () => ready(preparation)),
    async complete(request, attempt) {
      const chats = loaded.get(key);
      if (!chats) throw new Error(`${name} was asked before it was prepared.`);
      return withEngine(attempt.signal, () => generate(chats, request, attempt));
    },
  });
  // The engine's own tool calling makes every argument required, and knows only a part of JSON Schema.
  return {
    ...model,
    complete: (request, attempt) =>
      model.complete({ ...request, messages: withStatusFirst(request.messages), textTools: true }, attempt),
  };
}

/** A small model answers the last thing that it read, so a status block goes before the user's message, not after. */
function withStatusFirst(messages: readonly Message[]): Message[] {
  const ordered: Message[] = [];
  for (const message of messages) {
    const before = ordered.at(-1);
    const followsUser = message.role === 'user' && message.isStatus && before?.role === 'user' && !before.isStatus;
    ordered.splice(followsUser ? -1 : ordered.length, 0, message);
  }
  return ordered;
}

/** Gives the engine's file. The hub is asked first, so that a wrong name costs no download. */
async function fetchMissing(
  { hub, path }: ModelSource,
  env: Environment,
  home: string,
  how: PrepareOptions,
): Promise<string> {
  const file = hub && !existsSync(path) ? await findOnHub(hub, env, how.signal) : undefined;
  const engine = findEngine(home) ?? (await installEngine(home, how));
  if (file) await download(file, path, how);
  return engine;
}

/** One piece of work at a time, as agents share the engine. An abort ends the wait at once, and the work soon after. */
function withEngine<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const turn = queue.run(() => {
    signal.throwIfAborted();
    return work();
  });
  return unlessAborted(turn, signal);
}

async function checkFile(path: string): Promise<void> {
  const problem = await magicOf(path).then(
    (magic) => (magic === 'GGUF' ? undefined : 'it is not a GGUF file'),
    (error) => (codeOf(error) === 'ENOENT' ? MISSING : messageOf(error)),
  );
  if (problem) throw new BelayError('usage', `Can't use ${path} as a model: ${problem}.`);
}

async function magicOf(path: string): Promise<string> {
  const file = await open(path);
  try {
    return (await file.read(Buffer.alloc(4), 0, 4, 0)).buffer.toString();
  } finally {
    await file.close();
  }
}
