// The modes that an editor offers. Each is a pair of ordinary settings, so a run keeps its mode wherever it is resumed.

import type { SessionMode } from '@agentclientprotocol/sdk';
import type { Settings } from '../../app/settings/validate.ts';

export const MODES = [
  { id: 'ask', name: 'Ask', description: 'Does the work, and asks about calls that need approval' },
  { id: 'plan', name: 'Plan', description: 'Reads and plans, and can change nothing' },
  { id: 'yes', name: 'Approve all', description: 'Approves every call, as --yes does' },
] as const satisfies SessionMode[];

export type Mode = (typeof MODES)[number]['id'];

export function modeOf({ plan, yes }: Settings): Mode {
  if (plan) return 'plan';
  return yes ? 'yes' : 'ask';
}

export function withMode<Given extends Settings>(settings: Given, mode: Mode): Given {
  return { ...settings, plan: mode === 'plan', yes: mode === 'yes' };
}

const FREEDOM: Record<Mode, number> = { plan: 0, ask: 1, yes: 2 };

export const isStricter = (mode: Mode, than: Mode): boolean => FREEDOM[mode] < FREEDOM[than];
