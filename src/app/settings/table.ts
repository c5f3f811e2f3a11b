// Every setting, once. The flags, the schema of the files and what needs trust all follow from this table.
import { TARGET_NAMES } from '../targets.ts';
import type { Values } from './shapes.ts';

interface Setting {
  shape: keyof Values;
  /** Absent where only a file can set it. `value` is absent for a switch. `off` is the help of a `--no-` form. */
  flag?: { help: string; value?: string; repeats?: true; negated?: true; off?: string };
  /** Its relative paths start at the current folder, or in `belay.json` at the workspace. */
  isPath?: true;
  /** A later source adds to the list, so that none can lift what another forbids. */
  addsUp?: true;
  /** Set where a workspace must be trusted to set it. */
  risk?: Risk;
}

export interface Risk {
  does: 'runs code' | 'widens permissions' | 'redirects requests' | 'loosens a limit';
  /** Says when a value is harmless after all. `own` is what the user's own file says. */
  unless?(value: unknown, own: Record<string, unknown>): boolean;
  /** It holds the agent back, so a run that left it out would be less guarded than the workspace asks. */
  restricts?: true;
  /** Only this field of each entry is a risk. */
  field?: string;
}

const runsCode: Risk = { does: 'runs code' };
const guardsWithCode: Risk = { ...runsCode, restricts: true };
const widens: Risk = { does: 'widens permissions' };
const redirects: Risk = { does: 'redirects requests' };
const ifOn: Risk = { ...widens, unless: (value) => value === false };
const ifNotWorkspace: Risk = { ...widens, unless: (value) => value === 'workspace' };
const ifOff: Risk = { ...widens, unless: (value) => value === true };
const ifRemote: Risk = { ...redirects, unless: (value) => value === 'sqlite' || value === 'file' };
const ifHooksAreSet: Risk = { does: 'loosens a limit', unless: (_, own) => !own.hooks };
const ifAboveOwn = (key: string): Risk => ({
  does: 'loosens a limit',
  unless: (value, own) => Number(value) <= Number(own[key] ?? Infinity),
});

const flag = (value: string, help: string) => ({ value, help });
const repeated = (value: string, help: string) => ({ value, help: `${help} (repeatable)`, repeats: true as const });

const MODEL = {
  model: {
    shape: 'model',
    risk: redirects,
    flag: flag('provider/id', 'or local; default: one for the key that is set'),
  },
  fallbackModel: { shape: 'models', risk: redirects, flag: repeated('provider/id', 'takes over on a failure') },
  summaryModel: { shape: 'model', risk: redirects, flag: flag('provider/id', 'writes summaries of a long context') },
  baseUrl: { shape: 'url', risk: redirects, flag: flag('url', "the model's server") },
  providers: { shape: 'providers', risk: redirects },
  contextWindow: { shape: 'positiveCount', flag: flag('tokens', "the size of the model's window") },
  effort: { shape: 'effort', flag: flag('level', 'none, minimal, low, medium, high, xhigh or max') },
  thinkingBudget: { shape: 'count', flag: flag('tokens', 'how much to think, in place of --effort; 0 is off') },
  prices: { shape: 'prices', risk: { does: 'loosens a limit' } },
  recovery: { shape: 'recovery', risk: redirects },
  agents: { shape: 'agents', risk: { ...redirects, field: 'model' } },
} as const satisfies Record<string, Setting>;

const PERMISSIONS = {
  dir: { shape: 'text', isPath: true, risk: widens, flag: flag('folder', 'the workspace (default: this folder)') },
  addDir: { shape: 'texts', isPath: true, risk: widens, flag: repeated('folder', 'another folder for file tools') },
  attach: { shape: 'texts', isPath: true, risk: widens, flag: repeated('file', 'an image or text for the task') },
  yes: { shape: 'switch', risk: ifOn, flag: { help: 'approve every call' } },
  allow: { shape: 'rules', risk: widens, flag: repeated('rule', "approve calls such as 'shell:npm test*'") },
  denyTool: { shape: 'texts', addsUp: true, flag: repeated('name', 'never offer this tool') },
  passEnv: { shape: 'texts', risk: widens, flag: repeated('name', "let commands see a provider's key") },
  mcpServers: { shape: 'mcpServers', risk: runsCode },
} as const satisfies Record<string, Setting>;

const GUARDS = {
  verify: {
    shape: 'textOrOff',
    risk: guardsWithCode,
    flag: {
      ...flag('command', 'must exit 0 before the run completes'),
      off: 'drop the check of the session or the settings',
    },
  },
  allowCheckChanges: { shape: 'switch', risk: ifOn, flag: { help: 'for a task that is meant to change tests' } },
  protect: { shape: 'texts', addsUp: true, flag: repeated('glob', 'files that must not change') },
  rollback: { shape: 'switch', risk: ifOff, flag: { negated: true, help: 'keep edits that break a file' } },
  loopGuard: { shape: 'switch', risk: ifOff, flag: { negated: true, help: 'let the model repeat itself' } },
  stopBlockCap: { shape: 'count', risk: ifHooksAreSet, flag: flag('n', 'answers sent back in a row (default: 8)') },
  checkers: { shape: 'checkers', risk: guardsWithCode },
  hooks: { shape: 'hooks', risk: guardsWithCode },
} as const satisfies Record<string, Setting>;

const LIMITS = {
  maxSteps: {
    shape: 'positiveCount',
    risk: ifAboveOwn('maxSteps'),
    flag: flag('n', 'pause after this many steps (default: 200)'),
  },
  maxCost: { shape: 'dollars', risk: ifAboveOwn('maxCost'), flag: flag('usd', 'pause at this cost') },
  deadline: { shape: 'seconds', risk: ifAboveOwn('deadline'), flag: flag('seconds', 'pause after this long') },
  stallTimeout: { shape: 'seconds', flag: flag('seconds', 'for a silent model (default: 120; local: 600)') },
  shellTimeout: { shape: 'seconds', flag: flag('seconds', 'for a command (default: 120)') },
  verifyTimeout: { shape: 'seconds', flag: flag('seconds', 'for --verify (default: 1800)') },
  hookTimeout: { shape: 'seconds', risk: ifHooksAreSet, flag: flag('seconds', 'for a hook (default: 60)') },
  approvalTimeout: {
    shape: 'seconds',
    risk: ifAboveOwn('approvalTimeout'),
    flag: flag('seconds', 'for a pending approval (default: none)'),
  },
} as const satisfies Record<string, Setting>;

const GENERAL = {
  store: { shape: 'store', risk: ifRemote, flag: flag('kind', 'sqlite (default), file or postgres://…') },
  target: { shape: 'target', risk: ifNotWorkspace, flag: flag('kind', TARGET_NAMES.join(' or ')) },
  json: { shape: 'switch', flag: { help: 'print JSON, one object a line' } },
} as const satisfies Record<string, Setting>;

const TABLE = { ...MODEL, ...PERMISSIONS, ...GUARDS, ...LIMITS, ...GENERAL };

export type Key = keyof typeof TABLE;
export type Settings = { -readonly [K in Key]?: Values[(typeof TABLE)[K]['shape']] };

export const SETTINGS: Record<Key, Setting> = TABLE;
export const KEYS = Object.keys(TABLE) as Key[];

/** By their headings in the help. */
export const GROUPS: Record<string, Key[]> = {
  'Model:': Object.keys(MODEL) as Key[],
  'Workspace and permissions:': Object.keys(PERMISSIONS) as Key[],
  'Guards:': Object.keys(GUARDS) as Key[],
  'Limits:': Object.keys(LIMITS) as Key[],
  'Options:': Object.keys(GENERAL) as Key[],
};

export function flagName(key: Key): string {
  const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return SETTINGS[key].flag?.negated ? `--no-${name}` : `--${name}`;
}
