// The real machine, as the runtime sees it.
import { setTimeout as sleep } from 'node:timers/promises';
import { isPostgres, type StoreChoice, secretsOfStore } from '../core/store-choice.ts';
import { KEY_VARIABLES } from '../models/providers.ts';
import type { Models } from '../policy/recovery/route.ts';
import { equip } from '../runtime/equipment.ts';
import type { Blueprint, Setup, World } from '../runtime/setup.ts';
import { openStore } from '../store/open.ts';
import { endOrphans, findProcesses } from '../system/processes.ts';
import { redactorFor } from '../system/shell-environment.ts';
import { processRedactor } from './keys.ts';

/** Which store, in which home. */
export interface Place {
  home: string;
  store: StoreChoice;
  /** The keys of the user's own providers: the variables that hold some, and others as they are. */
  secrets?: { variables: readonly string[]; values: readonly string[] };
}

export function passwordsOf(store: StoreChoice): string[] {
  return isPostgres(store) ? [process.env.PGPASSWORD ?? '', ...secretsOfStore(store)] : [];
}

async function openWorld({ home, store, secrets }: Place): Promise<World> {
  const { variables = [], values = [] } = secrets ?? {};
  const redactor = processRedactor([...passwordsOf(store), ...redactorFor(variables).keys, ...values]);
  redactor.spare(home);
  return {
    home,
    store: await openStore(store, home),
    redactor,
    secretVariables: [...KEY_VARIABLES, ...variables, ...(isPostgres(store) ? ['PGPASSWORD'] : [])],
    now: () => Date.now(),
    random: Math.random,
    sleep: (ms, signal) => sleep(ms, undefined, { signal }),
    endOrphans,
    findProcesses,
  };
}

/** The store is open only while `work` lasts, so an agent holds nothing that must be closed. */
export async function inWorld<T>(place: Place, work: (world: World) => Promise<T>): Promise<T> {
  const world = await openWorld(place);
  try {
    return await work(world);
  } finally {
    await world.store.close();
  }
}

export type OpenSetup = ReturnType<typeof equip>;

/** Opens the store, and closes it again after the target and toolsets. */
export async function openSetup(
  place: Place,
  parts: Omit<Setup, 'world' | 'equipment' | 'warnings'>,
): Promise<OpenSetup> {
  const setup = equip({ ...parts, world: await openWorld(place) });
  return { ...setup, close: () => setup.close().then(() => setup.world.store.close()) };
}

/** For work on a target that asks no model: `diff`, `undo`, and the calls of another agent. */
export function openWithoutModel(
  place: Place,
  parts: Partial<Blueprint>,
  warn: ((message: string) => void) | undefined,
): Promise<OpenSetup> {
  const blueprint: Blueprint = {
    settings: {},
    // Their names go into the capture, and nothing else looks at them.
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
  const emit: Setup['emit'] = (event) => event.type === 'warning' && warn?.(event.message);
  return openSetup(place, { blueprint, context: undefined, emit });
}

export async function withSetup<T>(opening: Promise<OpenSetup>, work: (setup: Setup) => Promise<T>): Promise<T> {
  const setup = await opening;
  try {
    return await work(setup);
  } finally {
    await setup.close();
  }
}
