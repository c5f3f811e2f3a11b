// Every setting, declared once. A row of the table gives a setting its flag, its key in `belay.json`, its validation,
// its need for trust, its place in the journal and, with a `scope`, its library option and that option's doc comment.
//
// To add one, add a row, then read the value where it is needed: `ctx.settings.NAME` for the scope `run`, and
// `scope.options.NAME` for the scope `workspace`. The default belongs there too. This file imports no schema library,
// because `belay --help` loads it.

import type { PlainValues } from './setting-types.ts';

export interface Setting {
  /** What the value may be: a type from `setting-types.ts`, or a list of the words to choose from. */
  type: keyof PlainValues | AppType | readonly string[];
  /**
   * Where the value goes, under the same name. `run` makes it an option of `createAgent`, which each run records and a
   * resume keeps. `workspace` makes it an option of `workspace()`. Without a scope, `app/launch.ts` passes it on by hand.
   */
  scope?: 'run' | 'workspace';
  /** Absent where only a file can set it. The flag's name is the setting's, in kebab case. */
  flag?: Flag;
  /** Set where a workspace's files must be trusted to set it. */
  risk?: Risk;
  /** Relative paths start at the current folder or, in `belay.json`, at the workspace. */
  isPath?: true;
  /** Each source adds to the list instead of replacing it, so that none can lift what another forbids. */
  addsUp?: true;
  /** Kept out of the journal, because it may hold a secret or belongs to one command rather than to the run. */
  transient?: true;
}

/** Types that need more than core knows, so `app/settings/validate.ts` has their schemas. They take no `scope`. */
export type AppType =
  | 'model'
  | 'models'
  | 'store'
  | 'providers'
  | 'recovery'
  | 'agents'
  | 'hooks'
  | 'mcpServers'
  | 'projects'
  | 'notifiers';

interface Flag {
  help: string;
  /** The value's placeholder in the help. Absent for a switch. */
  value?: string;
  repeats?: true;
  /** The setting is on by default, and its only flag is `--no-NAME`. */
  negated?: true;
  /** The help of a second flag, `--no-NAME`, which sets it to false. */
  off?: string;
}

/** Why a workspace, which may have come from anyone, can't set this without the user's trust. */
export interface Risk {
  does: 'runs code' | 'widens permissions' | 'redirects requests' | 'loosens a limit';
  /** Says when a value is harmless after all. `own` has the user's own settings, and `key` is this one's name. */
  unless?(value: unknown, own: Record<string, unknown>, key: string): boolean;
  /** It holds the agent back, so without trust no run starts, rather than one that is less guarded. */
  restricts?: true;
  /** Only this field of each entry is a risk. */
  field?: string;
}

const runsCode: Risk = { does: 'runs code' };
const guardsWithCode: Risk = { ...runsCode, restricts: true };
const widens: Risk = { does: 'widens permissions' };
const redirects: Risk = { does: 'redirects requests' };
const loosens: Risk = { does: 'loosens a limit' };
const widensIfOn: Risk = { ...widens, unless: (value) => value === false };
const widensIfOff: Risk = { ...widens, unless: (value) => value === true };
/** Even `always` widens for a user who has chosen `off`, since commands would then run without approval. */
const widensSandbox: Risk = {
  ...widens,
  unless: (value, { sandbox = 'auto' }) => value === sandbox || (value === 'always' && sandbox === 'auto'),
};
const loosensOwnHooks: Risk = { ...loosens, unless: (_, own) => !own.hooks };
const loosensIfAboveOwn: Risk = {
  ...loosens,
  unless: (value, own, key) => Number(value) <= Number(own[key] ?? Infinity),
};

const flag = (value: string, help: string): Flag => ({ value, help });
const repeated = (value: string, help: string): Flag => ({ value, help: `${help} (repeatable)`, repeats: true });

/** How hard a model may be told to think, lowest first. */
export const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

export type Effort = (typeof EFFORTS)[number];

const MODEL = {
  model: {
    type: 'model',
    risk: redirects,
    flag: flag('provider/id', 'or local; default: one for the key that is set'),
  },
  /** Becomes the model `acp/COMMAND` as it is read: see `app/settings/validate.ts`. */
  agent: {
    type: 'text',
    risk: runsCode,
    flag: flag('command', 'claude, codex, gemini, opencode, pi or any ACP agent'),
  },
  fallbackModel: { type: 'models', risk: redirects, flag: repeated('provider/id', 'takes over on a failure') },
  summaryModel: { type: 'model', risk: redirects, flag: flag('provider/id', 'writes summaries of a long context') },
  baseUrl: { type: 'url', risk: redirects, flag: flag('url', "the model's server") },
  providers: { type: 'providers', risk: redirects, transient: true },
  /** Tokens. Defaults to what is known of the model, or 128,000. */
  contextWindow: { type: 'positiveCount', scope: 'run', flag: flag('tokens', "the size of the model's window") },
  /** How hard the model thinks. The default is its maker's. */
  effort: { type: EFFORTS, scope: 'run', flag: flag('level', 'none, minimal, low, medium, high, xhigh or max') },
  /** Tokens of thinking, in place of an effort; 0 switches thinking off. */
  thinkingBudget: {
    type: 'count',
    scope: 'run',
    flag: flag('tokens', 'how much to think, in place of --effort; 0 is off'),
  },
  /** How freely the model chooses its words. The default is its maker's. */
  temperature: { type: 'temperature', scope: 'run' },
  /** The most tokens of one reply. A reply that reaches them is continued in the next step. */
  maxOutputTokens: { type: 'positiveCount', scope: 'run' },
  /** By provider: further fields for its requests or, for an AI SDK model, the SDK's options of that name. */
  providerOptions: { type: 'providerOptions', scope: 'run', risk: redirects },
  /** By `provider/id`. These win over the built-in table. */
  prices: { type: 'prices', scope: 'run', risk: loosens },
  recovery: { type: 'recovery', risk: redirects },
  agents: { type: 'agents', risk: { ...redirects, field: 'model' } as Risk },
} as const satisfies Record<string, Setting>;

const PERMISSIONS = {
  /** Default: the current folder. */
  dir: {
    type: 'text',
    scope: 'workspace',
    isPath: true,
    risk: widens,
    flag: flag('folder', 'the workspace (default: this folder)'),
  },
  addDir: { type: 'texts', isPath: true, risk: widens, flag: repeated('folder', 'another folder for file tools') },
  agentDir: { type: 'texts', isPath: true, risk: widens, flag: repeated('folder', "--agent's own, for the sandbox") },
  attach: {
    type: 'texts',
    isPath: true,
    transient: true,
    risk: widens,
    flag: repeated('file', 'an image or text for the task'),
  },
  /** The agent may only read, and answers with a plan. Every other call is denied, and `verify` isn't run. */
  plan: { type: 'switch', scope: 'run', risk: widensIfOff, flag: { help: 'only read, and answer with a plan' } },
  yes: { type: 'switch', risk: widensIfOn, flag: { help: 'approve every call' } },
  allow: { type: 'rules', risk: widens, flag: repeated('rule', "approve calls such as 'shell:npm test*'") },
  /** By folder. Only the user's own file can set it: see `app/settings/projects.ts`. */
  projects: { type: 'projects', transient: true },
  denyTool: { type: 'texts', addsUp: true, flag: repeated('name', 'never offer this tool') },
  /** Where commands run: `auto` (those that nobody approved run in the sandbox), `always` or `off`. Default `off`. */
  sandbox: {
    type: ['auto', 'always', 'off'],
    scope: 'workspace',
    risk: widensSandbox,
    flag: flag('mode', 'auto (default), always or off'),
  },
  /** Hosts that sandboxed commands and `fetch` may reach: `NAME`, `*.NAME` or either with `:PORT`. */
  allowHost: {
    type: 'hosts',
    scope: 'workspace',
    risk: widens,
    flag: repeated('name[:port]', 'a host for the sandbox and fetch'),
  },
  ask: { type: 'switch', flag: { negated: true, help: 'deny what would need you, and go on' } },
  /** Variables that commands get although they hold a provider key. */
  passEnv: {
    type: 'texts',
    scope: 'workspace',
    risk: widens,
    flag: repeated('name', "let commands see a provider's key"),
  },
  mcpServers: { type: 'mcpServers', risk: runsCode, transient: true },
  /** Ignored files that a new worktree gets a copy of, written as in `.gitignore`. */
  worktreeCopy: { type: 'texts' },
  /** A command that prepares a new worktree, such as `npm ci`. */
  worktreeSetup: { type: 'text', risk: runsCode },
} as const satisfies Record<string, Setting>;

const GUARDS = {
  /** A command that must exit 0 before the run completes. It gets the answer on stdin. `false` drops a session's. */
  verify: {
    type: 'commandOrOff',
    scope: 'run',
    risk: guardsWithCode,
    flag: {
      value: 'command',
      help: 'must exit 0 before the run completes',
      off: 'drop the check of the session or the settings',
    },
  },
  /** True where the task is meant to change tests, so that `verify` needn't pass with the old ones. */
  allowCheckChanges: {
    type: 'switch',
    scope: 'run',
    risk: widensIfOn,
    flag: { help: 'for a task that is meant to change tests' },
  },
  /** Globs of files that must not change, by any means. */
  protect: { type: 'texts', scope: 'workspace', addsUp: true, flag: repeated('glob', 'files that must not change') },
  /** Whether a batch that breaks a file is reverted. Default true. */
  rollback: {
    type: 'switch',
    scope: 'workspace',
    risk: widensIfOff,
    flag: { negated: true, help: 'keep edits that break a file' },
  },
  /** False lets the model repeat itself. */
  loopGuard: {
    type: 'switch',
    scope: 'run',
    risk: widensIfOff,
    flag: { negated: true, help: 'let the model repeat itself' },
  },
  /** How many final answers in a row may be sent back. Default 8. */
  stopBlockCap: {
    type: 'count',
    scope: 'run',
    risk: loosensOwnHooks,
    flag: flag('n', 'answers sent back in a row (default: 8)'),
  },
  /** A command that checks the files that a glob matches. */
  checkers: { type: 'textByName', scope: 'workspace', risk: guardsWithCode },
  hooks: { type: 'hooks', risk: guardsWithCode },
} as const satisfies Record<string, Setting>;

const LIMITS = {
  /** Replies before the run pauses. Default 200. */
  maxSteps: {
    type: 'positiveCount',
    scope: 'run',
    risk: loosensIfAboveOwn,
    flag: flag('n', 'pause after this many steps (default: 200)'),
  },
  /** US dollars, for the whole tree of agents, before the run pauses. Needs a price, or a provider that reports costs. */
  maxCost: { type: 'dollars', scope: 'run', risk: loosensIfAboveOwn, flag: flag('usd', 'pause at this cost') },
  /** Seconds before the run pauses. Until then, failures that pass by themselves are retried without limit. */
  deadline: { type: 'seconds', scope: 'run', risk: loosensIfAboveOwn, flag: flag('seconds', 'pause after this long') },
  maxParallel: {
    type: 'positiveCount',
    risk: loosens,
    flag: flag('n', 'detached runs at once (default: 4)'),
  },
  /** Seconds that a delay which the provider states, such as until a quota's reset, is waited for. Default 900. */
  maxWait: { type: 'seconds', scope: 'run', flag: flag('seconds', 'for a quota (default: 900; detached: 21600)') },
  /** Seconds without content before a reply is given up. Default 120, or 600 for a local model. */
  stallTimeout: {
    type: 'seconds',
    scope: 'run',
    flag: flag('seconds', 'for a silent model (default: 120; local: 600)'),
  },
  /** Seconds that a command may take, unless the model asks otherwise. Default 120. */
  shellTimeout: { type: 'seconds', scope: 'workspace', flag: flag('seconds', 'for a command (default: 120)') },
  /** Seconds that `verify` may take. Default 1,800. */
  verifyTimeout: { type: 'seconds', scope: 'run', flag: flag('seconds', 'for --verify (default: 1800)') },
  /** Seconds that a hook may take. Default 60. */
  hookTimeout: {
    type: 'seconds',
    scope: 'run',
    risk: loosensOwnHooks,
    flag: flag('seconds', 'for a hook (default: 60)'),
  },
  /** Seconds after which a pending approval can no longer be given. Default never. */
  approvalTimeout: {
    type: 'seconds',
    scope: 'run',
    risk: loosensIfAboveOwn,
    flag: flag('seconds', 'for a pending approval (default: none)'),
  },
} as const satisfies Record<string, Setting>;

const GENERAL = {
  store: {
    type: 'store',
    transient: true,
    risk: { ...redirects, unless: (value) => value === 'sqlite' || value === 'file' } as Risk,
    flag: flag('kind', 'sqlite (default), file or postgres://…'),
  },
  target: {
    type: ['workspace', 'touchdesigner'],
    risk: { ...widens, unless: (value) => value === 'workspace' } as Risk,
    flag: flag('kind', 'workspace or touchdesigner'),
  },
  /** Saved apart from the journal: see `app/notify/saved.ts`. */
  notify: {
    type: 'notifiers',
    transient: true,
    risk: { ...runsCode, unless: (value) => String(value) === 'desktop' } as Risk,
    flag: repeated('how', 'desktop, a URL or a command'),
  },
  json: { type: 'switch', transient: true, flag: { help: 'print JSON, one object a line' } },
} as const satisfies Record<string, Setting>;

type Table = typeof MODEL & typeof PERMISSIONS & typeof GUARDS & typeof LIMITS & typeof GENERAL;

export type Key = keyof Table;

export const SETTINGS: Record<Key, Setting> = { ...MODEL, ...PERMISSIONS, ...GUARDS, ...LIMITS, ...GENERAL };

export const KEYS = Object.keys(SETTINGS) as Key[];

/** The settings under each heading of the help. */
export const GROUPS: Record<string, Key[]> = {
  'Model:': Object.keys(MODEL) as Key[],
  'Workspace and permissions:': Object.keys(PERMISSIONS) as Key[],
  'Guards:': Object.keys(GUARDS) as Key[],
  'Limits:': Object.keys(LIMITS) as Key[],
  'Options:': Object.keys(GENERAL) as Key[],
};

/** `--max-steps` for `maxSteps`. */
export function flagName(key: Key): string {
  const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return SETTINGS[key].flag?.negated ? `--no-${name}` : `--${name}`;
}

export type Scope = NonNullable<Setting['scope']>;

/** The values of the rows that match `Row`. `Values` has the TypeScript type for each name that a row's `type` uses. */
export type SettingValues<Values, Row = Setting> = {
  -readonly [K in keyof Table as Table[K] extends Row ? K : never]?: Table[K]['type'] extends readonly (infer Choice)[]
    ? Choice
    : Values[Table[K]['type'] & keyof Values];
};

export type TransientKey = keyof SettingValues<PlainValues, { transient: true }>;

/** The library options of one scope. */
export type ScopedSettings<S extends Scope> = SettingValues<PlainValues, { scope: S }>;

/** What a run records. `verify: false` has by then become no `verify`. */
export interface RunSettings extends ScopedSettings<'run'> {
  verify?: string;
}

export function keysOf(scope: Scope): Key[] {
  return KEYS.filter((key) => SETTINGS[key].scope === scope);
}

/** Picks the settings of one scope out of a larger object, leaving out those that are undefined. */
export function settingsFor<S extends Scope>(scope: S, source: ScopedSettings<S>): ScopedSettings<S> {
  const values = keysOf(scope).map((key) => [key, (source as Record<string, unknown>)[key]]);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}
