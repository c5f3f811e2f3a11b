// Opens the real services that the runtime needs: the store, the redactor, the clock and process tracking.
import { createRedactor, type Redactor } from '../core/redaction.ts';
import { secretsIn } from '../core/secrets.ts';
import { isPostgres, type StoreChoice, secretsOfStore } from '../core/store-choice.ts';
import { findLeftovers } from '../exec/background.ts';
import { redactorFor, withholdVariables } from '../exec/environment.ts';
import { endOrphans } from '../exec/processes.ts';
import { KEY_VARIABLES, providerKeys } from '../models/providers.ts';
import type { Models } from '../policy/recovery/strategy.ts';
import type { AgentConfig, Invocation, RuntimeServices } from '../runtime/config.ts';
import { createInvocation } from '../runtime/open-resources.ts';
import { openStore } from '../store/open.ts';
import { sleepByClock } from '../system/suspension.ts';
import { savedLoginSecrets } from '../tools/mcp/logins.ts';

/** Which store, in which home. */
export interface StoreLocation {
  home: string;
  store: StoreChoice;
  /** The keys of custom providers: the variables that hold keys, and keys that the settings spell out. */
  secrets?: { variables: readonly string[]; values: readonly string[] };
}

export function passwordsOf(store: StoreChoice): string[] {
  return isPostgres(store) ? [process.env.PGPASSWORD ?? '', ...secretsOfStore(store)] : [];
}

export async function openServices({ home, store, secrets }: StoreLocation): Promise<RuntimeServices> {
  const { variables = [], values = [] } = secrets ?? {};
  const redactor = processRedactor([
    ...passwordsOf(store),
    ...redactorFor(variables).keys,
    ...values,
    ...savedLoginSecrets(home),
  ]);
  redactor.spare(home);
  const secretVariables = [...KEY_VARIABLES, ...variables, ...(isPostgres(store) ? ['PGPASSWORD'] : [])];
  withholdVariables(secretVariables);
  return {
    home,
    store: await openStore(store, home),
    redactor,
    secretVariables,
    refreshSecrets: () =>
      redactor.learn(
        savedLoginSecrets(home).map((value) => ({ value, isDistinctive: value.length >= 12, lead: /token":"$/ })),
      ),
    now: () => Date.now(),
    random: Math.random,
    sleep: sleepByClock,
    endOrphans,
    findProcesses: findLeftovers,
  };
}

/** The store is open only while `work` lasts, so an agent holds nothing that must be closed. */
export async function withServices<T>(
  place: StoreLocation,
  work: (services: RuntimeServices) => Promise<T>,
): Promise<T> {
  const services = await openServices(place);
  try {
    return await work(services);
  } finally {
    await services.store.close();
  }
}

export type OpenInvocation = ReturnType<typeof createInvocation>;

/** Opens the store, and closes it again after the target and toolsets. */
export async function openInvocation(
  place: StoreLocation,
  parts: Omit<Invocation, 'services' | 'sharedResources' | 'shareOutputsOf' | 'warnings'>,
): Promise<OpenInvocation> {
  const invocation = createInvocation({ ...parts, services: await openServices(place) });
  const { services, warnings } = invocation;
  services.tracing = await parts.config.tracing?.({
    redactor: services.redactor,
    warn: (text) => warnings.add(text),
    receiptsPath: (session) => services.store.outputPath(session, 'delivered-spans'),
  });
  return { ...invocation, close: () => invocation.close().finally(() => services.store.close()) };
}

/** For work on a target that asks no model: `diff`, `undo`, and the calls of another agent. */
export function openWithoutModel(
  place: StoreLocation,
  parts: Partial<AgentConfig>,
  warn: ((message: string) => void) | undefined,
): Promise<OpenInvocation> {
  const config: AgentConfig = {
    settings: {},
    // No model is called. The list is only read to record the models' names with the run.
    models: async () => [] as unknown as Models,
    tools: [],
    toolsets: [],
    allow: [],
    deny: [],
    hooks: {},
    rules: [],
    strategies: [],
    ...parts,
  };
  const emit: Invocation['emit'] = (event) => event.type === 'warning' && warn?.(event.message);
  return openInvocation(place, { config, context: undefined, emit });
}

export async function withInvocation<T>(
  opening: Promise<OpenInvocation>,
  work: (invocation: Invocation) => Promise<T>,
): Promise<T> {
  const invocation = await opening;
  try {
    return await work(invocation);
  } finally {
    await invocation.close();
  }
}

let savedKeys: readonly string[] = [];

/** Registers the keys in the key file for redaction. A tool could read even one that the environment overrides. */
export function redactSavedKeys(keys: readonly string[]): void {
  savedKeys = keys;
}

/** Hides the provider keys, `moreKeys`, and the secrets in this process's environment. */
export function processRedactor(moreKeys: readonly string[] = []): Redactor {
  const redactor = createRedactor([...providerKeys(process.env), ...savedKeys, ...moreKeys]);
  redactor.learn(secretsIn(Object.entries(process.env)));
  return redactor;
}
