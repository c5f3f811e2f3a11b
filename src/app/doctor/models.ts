// Doctor's checks of the keys, and of whether each model answers with each key.

import { defaultHome } from '../../api/home.ts';
import { messageOf } from '../../core/errors.ts';
import type { FailureCategory } from '../../core/failure.ts';
import type { Model } from '../../core/ports/model.ts';
import { outsideCommandOf } from '../../core/ports/outside-agent.ts';
import type { CustomProviders } from '../../models/custom-providers.ts';
import { missingDownloads } from '../../models/local/install.ts';
import {
  defaultModel,
  KEY_VARIABLES,
  PROVIDERS,
  type Provider,
  type ProviderName,
  parseKeyPool,
  providerOf,
} from '../../models/providers.ts';
import { resolveModel } from '../../models/resolve.ts';
import { classifyFailure } from '../../policy/recovery/classify.ts';
import { oneLine, pluralize } from '../../util/text.ts';
import type { Diagnostic } from './setup.ts';

const TIMEOUT_SECONDS = 30;

interface ModelSettings {
  model?: string;
  dir?: string;
  fallbackModel?: string[];
  summaryModel?: string;
  baseUrl?: string;
  providers?: CustomProviders;
  stallTimeout?: number;
}

export async function diagnoseModels(settings: ModelSettings): Promise<Diagnostic[]> {
  const { env } = process;
  const ownVariables = Object.values(settings.providers ?? {}).flatMap(({ keyVariable }) => keyVariable ?? []);
  const keys = [...new Set([...KEY_VARIABLES, ...ownVariables])].flatMap((variable): Diagnostic[] => {
    const { length } = parseKeyPool(env, variable);
    return length > 0 ? [{ area: 'keys', state: 'ok', message: `${variable} holds ${pluralize(length, 'key')}.` }] : [];
  });
  const main = mainModelOf(settings);
  if (!main) {
    const cure = `Set one of ${KEY_VARIABLES.slice(0, -1).join(', ')}, or name a local model, as in --model ollama/qwen3 or --model local.`;
    return [...keys, { area: 'keys', state: 'broken', message: 'No model is named, and no key picks one.', cure }];
  }
  const names = new Set([main, ...(settings.fallbackModel ?? []), settings.summaryModel ?? main]);
  const timeoutMs = Math.min(settings.stallTimeout ?? TIMEOUT_SECONDS, 600) * 1000;
  const answers = await Promise.all([...names].map((name) => diagnoseModel(name, settings, timeoutMs)));
  return [...keys, ...answers.flat()];
}

export function mainModelOf({ model }: ModelSettings): string | undefined {
  return model ?? defaultModel(process.env);
}

/** Resolves a model as a run would: `baseUrl` applies only to the main model's provider. */
export function modelFor(name: string, settings: ModelSettings): Promise<Model> {
  const { env } = process;
  const baseUrl = providerOf(name) === providerOf(mainModelOf(settings) ?? name) ? settings.baseUrl : undefined;
  return resolveModel(name, { env, baseUrl, providers: settings.providers, embedded: { home: defaultHome(env) } });
}

async function diagnoseModel(name: string, settings: ModelSettings, timeoutMs: number): Promise<Diagnostic[]> {
  try {
    const command = outsideCommandOf(name);
    if (command) {
      (await import('../../acp/client/agent.ts')).agentAsModel(command, settings.dir ?? '.');
      return [
        { area: 'model', state: 'ok', message: `The agent ${oneLine(command)} is installed. Its login isn't checked.` },
      ];
    }
    const model = await modelFor(name, settings);
    if (model.prepare) return [diagnoseEmbedded(model, missingDownloads(name, defaultHome(process.env)))];
    return await Promise.all(
      Array.from({ length: model.keyCount }, (_, key) => probe(model, key, timeoutMs, settings)),
    );
  } catch (error) {
    return [{ area: 'model', state: 'broken', message: `${name} can't be used.`, cure: messageOf(error) }];
  }
}

/** An embedded model is only looked for on disk, because downloading or loading it takes gigabytes. */
function diagnoseEmbedded({ name }: Model, missing: string): Diagnostic {
  if (!missing)
    return { area: 'model', state: 'ok', message: `${name} and its engine are on this machine. They were not tried.` };
  const cure = `The first run downloads ${missing}.`;
  return { area: 'model', state: 'warning', message: `${name} is not ready yet.`, cure };
}

/** Sends one request, and aborts at the first piece of the answer so that it costs next to nothing. */
async function probe(model: Model, key: number, timeoutMs: number, settings: ModelSettings): Promise<Diagnostic> {
  const subject = model.keyCount > 1 ? `${model.name}, with key ${key + 1},` : model.name;
  const answers: Diagnostic = { area: 'model', state: 'ok', message: `${subject} answers.` };
  const request = new AbortController();
  const timer = setTimeout(() => request.abort('silent'), timeoutMs);
  try {
    await model.complete(
      {
        system: 'Answer in one word.',
        tools: [],
        messages: [{ role: 'user', parts: [{ type: 'text', text: 'Ready?' }] }],
      },
      {
        key,
        signal: request.signal,
        loadImage: async () => new Uint8Array(),
        onContent: () => request.abort('answered'),
        onWarning() {},
      },
    );
    return answers;
  } catch (error) {
    if (request.signal.reason === 'answered') return answers;
    const { category, message } = request.signal.aborted
      ? { category: 'stall' as const, message: 'It stayed silent.' }
      : classifyFailure(error, { source: 'model', attempt: 1, nowMs: Date.now(), provider: model.provider });
    // A provider that refuses a key often quotes part of it.
    const problem = category === 'auth' ? 'The key was refused.' : oneLine(message, 2000);
    const isTemporary = category === 'rate_limit' || category === 'overloaded';
    const cure = cureFor(category, model, settings);
    return { area: 'model', state: isTemporary ? 'warning' : 'broken', message: `${subject} fails. ${problem}`, cure };
  } finally {
    clearTimeout(timer);
  }
}

function cureFor(category: FailureCategory, { provider, isLocal }: Model, { providers }: ModelSettings): string {
  const builtIn: Provider | undefined = PROVIDERS[provider as ProviderName];
  const keyVariable = (builtIn ?? providers?.[provider])?.keyVariable ?? `the headers of providers.${provider}`;
  const address = builtIn
    ? `the address in ${builtIn.urlVariable} or --base-url`
    : `the baseUrl of providers.${provider}`;
  const cures: Partial<Record<FailureCategory, string>> = {
    auth: `Put a valid key in ${keyVariable}.`,
    billing: `Add credit to the account, or put another key in ${keyVariable}.`,
    model_not_found: `Check the model's name and ${address}.`,
    network: isLocal ? `Start the server, or correct ${address}.` : `Check the network and ${address}.`,
    stall: 'The server may still be loading the model. Try again, or wait longer with --stall-timeout.',
    rate_limit: `Runs wait this out. More keys in ${keyVariable}, separated by commas, spread the load.`,
    overloaded: 'Runs wait this out, or go on with a --fallback-model.',
  };
  return cures[category] ?? `Try again later, check ${address}, or choose another --model.`;
}
