// The settings that a run records, and the choice of store.

import type { Price } from './usage.ts';

/** How hard a model may be told to think, lowest first. */
export const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

export type Effort = (typeof EFFORTS)[number];

/** The settings that are plain data. They are journaled, and a resumed run keeps those that aren't given anew. */
export interface RunSettings {
  /** Replies before the run pauses. Default 200. */
  maxSteps?: number;
  /** US dollars, for the whole tree of agents, before the run pauses. Needs a price, or a provider that reports costs. */
  maxCost?: number;
  /** Seconds before the run pauses. Until then, failures that pass by themselves are retried without limit. */
  deadline?: number;
  /** Seconds without content before a reply is given up. Default 120, or 600 for a local model. */
  stallTimeout?: number;
  /** Tokens. Defaults to what is known of the model, or 128,000. */
  contextWindow?: number;
  /** How hard the model thinks. The default is its maker's. */
  effort?: Effort;
  /** Tokens of thinking, in place of an effort; 0 switches thinking off. */
  thinkingBudget?: number;
  /** A command that must exit 0 before the run completes. It gets the answer on stdin. */
  verify?: string;
  /** Seconds. Default 1,800. */
  verifyTimeout?: number;
  /** True where the task is meant to change tests, so that `verify` needn't pass with the old ones. */
  allowCheckChanges?: boolean;
  /** How many final answers in a row may be sent back. Default 8. */
  stopBlockCap?: number;
  /** Seconds that a hook may take. Default 60. */
  hookTimeout?: number;
  /** Seconds after which a pending approval can no longer be given. Default never. */
  approvalTimeout?: number;
  /** False lets the model repeat itself. */
  loopGuard?: boolean;
  /** By `provider/id`. These win over the built-in table. */
  prices?: Record<string, Price>;
}

const IS_RUN_SETTING: Record<keyof RunSettings, true> = {
  maxSteps: true,
  maxCost: true,
  deadline: true,
  stallTimeout: true,
  contextWindow: true,
  effort: true,
  thinkingBudget: true,
  verify: true,
  verifyTimeout: true,
  allowCheckChanges: true,
  stopBlockCap: true,
  hookTimeout: true,
  approvalTimeout: true,
  loopGuard: true,
  prices: true,
};

/** Leaves out the other options, and those left undefined. */
export function runSettingsIn(options: RunSettings): RunSettings {
  return Object.fromEntries(
    Object.entries(options).filter(([name, value]) => Object.hasOwn(IS_RUN_SETTING, name) && value !== undefined),
  );
}

// Which store to use. A database's URL may hold a password, so it is never shown or stored as it was given.

/** `sqlite`, `file`, or the URL of a PostgreSQL database. */
export type StoreChoice = 'sqlite' | 'file' | (string & {});

export const LOCAL_STORES = ['sqlite', 'file'] as const;

export const STORE_CHOICES = 'sqlite, file or a URL such as postgres://user@host/database';

export function isPostgres(choice: StoreChoice): boolean {
  return /^postgres(ql)?:\/\//.test(choice);
}

/** An `@` past the host means a password with an unescaped `/`, `?` or `#`, part of which would pass for an address. */
export function isStoreChoice(value: unknown): value is StoreChoice {
  if (value === 'sqlite' || value === 'file') return true;
  if (typeof value !== 'string' || !isPostgres(value) || !URL.canParse(value)) return false;
  const { pathname, searchParams, hash } = new URL(value);
  return !hash && ![pathname, ...searchParams.keys()].some((part) => part.includes('@'));
}

/** Still leads to the store, for someone who has the password in PGPASSWORD or ~/.pgpass. */
export function nameOfStore(choice: StoreChoice): string {
  if (!isPostgres(choice)) return choice;
  const url = new URL(choice);
  url.password = '';
  for (const name of [...url.searchParams.keys()]) if (name.endsWith('password')) url.searchParams.delete(name);
  return url.href;
}

/** For an error that quotes what was typed, where a URL may stand in the wrong place. */
export function withoutPasswords(text: string): string {
  return text.replace(/(postgres(?:ql)?:\/\/[^\s:/@]*):\S*@/g, '$1@').replace(/(?<=[?&]\w*password=)[^\s&'"]+/g, '…');
}

/** What to hide. The whole URL is among them, as a short password can't be told from ordinary text. */
export function secretsOfStore(choice: StoreChoice): string[] {
  if (!isPostgres(choice)) return [];
  const { password, searchParams } = new URL(choice);
  const decoded = new URLSearchParams(`p=${password.replace(/[+&]/g, encodeURIComponent)}`).get('p');
  const passwords = [password, decoded, searchParams.get('password')].flatMap((text) => text || []);
  return passwords.length > 0 ? [choice, ...passwords] : [];
}
