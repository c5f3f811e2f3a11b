// A capture is the task, prompt, tools and settings that a run began with. It is written once, and a resume builds its
// requests from it, so it is checked against its hash.

import { TOOL_BATCH } from '../core/calls.ts';
import { BelayError } from '../core/errors.ts';
import { type CaptureRef, FORMAT, type IncomingMessage } from '../core/events.ts';
import type { ImagePart } from '../core/messages.ts';
import type { Store } from '../core/ports/store.ts';
import type { Tool } from '../core/ports/tool.ts';
import { sanitize } from '../core/redaction.ts';
import type { RunSettings } from '../core/settings.ts';
import { runOf, type SessionState } from '../core/state.ts';
import { fingerprint, sha256 } from '../util/hash.ts';
import { canonicalJson } from '../util/json.ts';
import { wrapInTag } from '../util/prompt-tags.ts';
import type { RuntimeServices } from './config.ts';
import type { AgentResources } from './resources.ts';

type Definition = Pick<Tool, 'name' | 'description' | 'parameters' | 'readOnly' | 'deferred'>;

export interface Capture {
  format: number;
  task: string;
  attachments: ImagePart[];
  instructions: string;
  /**
   * The system prompt that is sent, if it was kept from an earlier run. A status block tells the model what changed.
   */
  system?: string;
  /** A fingerprint of the part of `instructions` that the user or their program wrote. */
  authored?: string;
  /** The rules that end a small model's system prompt. In a status block, it would answer them instead of the task. */
  rules?: string;
  tools: Definition[];
  /**
   * The tools that requests list, if they were kept from an earlier run. A status block tells the model what changed.
   */
  sentTools?: Definition[];
  /** See `AgentResources.toolChoice`. Absent in format 1. */
  toolChoice?: string;
  settings: RunSettings & { models: string[] };
}

export async function buildCapture(
  resources: AgentResources,
  input: IncomingMessage,
  settings: RunSettings,
): Promise<Capture> {
  return {
    format: FORMAT,
    task: input.text,
    attachments: input.images ?? [],
    instructions: await resources.system(),
    tools: [...resources.tools.values()].map((tool) => ({ ...definitionOf(tool), deferred: tool.deferred })),
    toolChoice: resources.toolChoice,
    settings: { ...settings, models: (await resources.models()).map((model) => model.name) },
  };
}

/**
 * A session's next run keeps the previous system prompt and tool list, which preserves the provider's cache and the
 * model's reasoning. It starts afresh if the user has chosen another model, other tools or other instructions.
 */
export function continueCapture(previous: Capture | undefined, next: Capture, isSmallModel: boolean): Capture {
  if (!previous || previous.authored !== next.authored || previous.settings.models[0] !== next.settings.models[0]) {
    return next;
  }
  const { instructions, system = instructions, tools, sentTools = tools, rules } = previous;
  const hasSameTools = JSON.stringify(sentTools) === JSON.stringify(next.tools);
  // A tool that isn't listed can be called only inside a batch, or by a model that writes its calls as text.
  const isListed = (name: string): boolean => sentTools.some((tool) => tool.name === name);
  const canCallAll = isSmallModel || isListed(TOOL_BATCH) || next.tools.every(({ name }) => isListed(name));
  if (!hasSameTools && (previous.toolChoice !== next.toolChoice || !canCallAll)) return next;
  return { ...next, rules, ...(system !== next.instructions && { system }), ...(!hasSameTools && { sentTools }) };
}

/** The system prompt that the run's requests carry. */
export function systemPromptOf({ instructions, system = instructions, rules }: Capture): string {
  return rules ? `${system}\n\n${wrapInTag('belay-rules', {}, rules)}` : system;
}

export async function writeCapture(
  services: RuntimeServices,
  session: string,
  run: number,
  capture: Capture,
): Promise<CaptureRef> {
  const bytes = Buffer.from(`${JSON.stringify(sanitize(capture, services.redactor), null, 1)}\n`);
  await services.store.writeCapture(session, run, bytes);
  return { run, sha256: sha256(bytes) };
}

/** Throws a `refused` error if the capture is missing or altered. */
export async function readCapture(store: Store, session: string, ref: CaptureRef): Promise<Capture> {
  const read = await store.readCapture(session, ref.run);
  if ('bytes' in read && sha256(read.bytes) === ref.sha256) return JSON.parse(Buffer.from(read.bytes).toString());
  const problem = 'problem' in read ? read.problem : 'has been altered';
  throw new BelayError(
    'refused',
    `The capture ${problem}: ${store.capturePath(session, ref.run)}. Without it the run can't go on as it began. ` +
      `Restore the file (SHA-256 ${ref.sha256}), or start a new run in this session.`,
  );
}

function definitionOf({ name, description, parameters, readOnly }: Definition): Definition {
  return { name, description, parameters, readOnly };
}

export function fingerprintOf(tool: Definition | undefined): string {
  return tool ? fingerprint(canonicalJson(definitionOf(tool))) : 'absent';
}

/** The model that the session's latest run uses. Empty if its capture can't be read. */
export async function modelOfRun({ store }: Pick<RuntimeServices, 'store'>, state: SessionState): Promise<string> {
  const capture = await readCapture(store, state.id, runOf(state).capture).catch(() => undefined);
  return state.route.fallback ?? capture?.settings.models[0] ?? '';
}
