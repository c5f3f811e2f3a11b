// Translates an effort level or a token budget into the request fields that each provider expects.

import { EFFORTS, type Effort } from '../core/settings.ts';
import type { JsonObject } from '../util/json.ts';
import type { ModelFacts } from './catalogue.ts';
import type { Endpoint } from './endpoint.ts';

/** What the user asked for. Undefined leaves the effort to the model's maker; 0 and `none` switch thinking off. */
type ThinkingSetting = number | Effort | undefined;

type ClaudeThinking =
  { type: 'enabled'; budgetTokens: number } | { type: 'adaptive'; effort?: Effort } | { type: 'disabled' };

/** For the models that take only a number of tokens. Every current Claude can write 64,000, the answer included. */
const BUDGETS: Record<Effort, number> = {
  none: 0,
  minimal: 1024,
  low: 2000,
  medium: 8000,
  high: 16_000,
  xhigh: 32_000,
  max: 48_000,
};

/** The fields that a request needs in order to think as `wanted`. */
export function thinkingFields({ dialect, wireProtocol, facts }: Endpoint, wanted: ThinkingSetting): JsonObject {
  if (dialect === 'deepseek') return deepSeekFields(facts, wanted, wireProtocol === 'anthropic');
  if (wireProtocol === 'anthropic') return claudeFields(claudeThinking(facts, wanted), facts);
  if (dialect === 'openrouter') return openRouterFields(facts, wanted);
  const effort = dialect === 'ollama' && isOff(wanted) ? 'none' : reasoningEffort(facts, wanted);
  return effort ? { reasoning_effort: effort } : {};
}

/** Whether switching thinking off would change the fields that `encode` produces. */
export function differsFromOff(encode: (wanted: ThinkingSetting) => unknown, wanted: ThinkingSetting): boolean {
  return JSON.stringify(encode(wanted)) !== JSON.stringify(encode(0));
}

export function claudeThinking(facts: ModelFacts, wanted: ThinkingSetting): ClaudeThinking | undefined {
  if (wanted === undefined && !facts.thinking) return undefined;
  if (isOff(wanted) && !facts.alwaysThinks) return facts.thinking && { type: 'disabled' };
  if (facts.thinking === 'effort') return { type: 'adaptive', effort: reasoningEffort(facts, wanted) };
  return { type: 'enabled', budgetTokens: allowedBudget(facts, wanted) };
}

/** A model that isn't known to think may refuse the field itself, so for it "off" leaves the field out. */
export function reasoningEffort(facts: ModelFacts, wanted: ThinkingSetting): Effort | undefined {
  if (wanted === undefined) return undefined;
  if (isOff(wanted) && !facts.alwaysThinks) return facts.thinking && 'none';
  if (typeof wanted === 'string' && wanted !== 'none') return nearestEffort(facts, wanted);
  const tokens = budgetOf(wanted);
  return nearestEffort(facts, tokens < 4000 ? 'low' : tokens < 8000 ? 'medium' : 'high');
}

export function budgetOf(wanted: number | Effort): number {
  return typeof wanted === 'number' ? wanted : BUDGETS[wanted];
}

function claudeFields(thinking: ClaudeThinking | undefined, { bindsThinking }: ModelFacts): JsonObject {
  if (!thinking) return {};
  if (thinking.type === 'disabled') return { thinking };
  if (thinking.type === 'enabled') return { thinking: { type: 'enabled', budget_tokens: thinking.budgetTokens } };
  const binding = bindsThinking && { block_binding: { prefix_mismatch_behavior: 'drop_block' } };
  // Without a summary to stream, a long think would look like a stall.
  return {
    thinking: { type: 'adaptive', display: 'summarized', ...binding },
    ...(thinking.effort && { output_config: { effort: thinking.effort } }),
  };
}

/** DeepSeek ignores `budget_tokens`, and has no medium effort. */
function deepSeekFields(facts: ModelFacts, wanted: ThinkingSetting, usesAnthropicProtocol: boolean): JsonObject {
  if (isOff(wanted)) return { thinking: { type: 'disabled' } };
  if (wanted === undefined && !facts.thinking) return {};
  const thinking = { type: 'enabled', ...(usesAnthropicProtocol && { budget_tokens: allowedBudget(facts, wanted) }) };
  if (wanted === undefined) return { thinking };
  const tokens = budgetOf(wanted);
  const effort = nearestEffort(facts, tokens < 4000 ? 'low' : tokens < 32_000 ? 'high' : 'max');
  return usesAnthropicProtocol ? { thinking, output_config: { effort } } : { thinking, reasoning_effort: effort };
}

function openRouterFields(facts: ModelFacts, wanted: ThinkingSetting): JsonObject {
  if (isOff(wanted) && !facts.alwaysThinks) return { reasoning: { effort: 'none' } };
  if (facts.thinking === 'budget' || (!facts.thinking && typeof wanted === 'number')) {
    return { reasoning: { max_tokens: allowedBudget(facts, wanted) } };
  }
  const effort = reasoningEffort(facts, wanted);
  if (effort) return { reasoning: { effort } };
  // The Claudes that can do without thinking don't think unless they are asked to.
  return facts.maker === 'anthropic' && facts.thinking && !facts.alwaysThinks ? { reasoning: { enabled: true } } : {};
}

function isOff(wanted: ThinkingSetting): boolean {
  return wanted === 0 || wanted === 'none';
}

/** One setting serves a model and its fallbacks, so a level that a model lacks becomes the next above, or its highest. */
function nearestEffort({ efforts }: ModelFacts, effort: Effort): Effort {
  return efforts?.find((level) => EFFORTS.indexOf(level) >= EFFORTS.indexOf(effort)) ?? efforts?.at(-1) ?? effort;
}

/** A quarter of the reply's limit is left for the answer. */
function allowedBudget(
  { maxOutput = Number.POSITIVE_INFINITY }: ModelFacts,
  wanted: ThinkingSetting = 'medium',
): number {
  return Math.round(Math.min(BUDGETS.max, maxOutput * 0.75, Math.max(BUDGETS.minimal, budgetOf(wanted))));
}
