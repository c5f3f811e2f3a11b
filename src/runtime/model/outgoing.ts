// The request that a model would be sent now, with what is known about its size.
import { buildContext, type ContextView, imageId, messagesOf } from '../../core/context.ts';
import type { Adaptations } from '../../core/failure.ts';
import { inspectImage } from '../../core/images.ts';
import { imagesIn, type Message } from '../../core/messages.ts';
import type { Model, ModelRequest, ToolSpec } from '../../core/ports/model.ts';
import type { CompactionInput } from '../../policy/compaction.ts';
import type { SentImage } from '../../policy/recovery/strategy.ts';
import { statusDue } from '../../policy/status.ts';
import { correctionFor, tokensOfMessages, tokensOfText } from '../../policy/tokens.ts';
import type { RunContext } from '../agent.ts';
import { AGENT_LIST } from '../builtin/agents-view.ts';
import { rulesOf } from '../rules.ts';
import { needsLongCache } from './cache.ts';

const STALL_SECONDS = 120;
const LOCAL_STALL_SECONDS = 600;

export interface OutgoingRequest {
  model: Model;
  request: ModelRequest;
  adaptations: Adaptations;
  view: ContextView;
  conversation: CompactionInput;
  /** From its bytes alone. */
  estimate: number;
  /** The estimate, set right by the provider's last count. */
  tokens: number;
  window: number;
  stallTimeoutMs: number;
}

/** Journals a status block, if there is news. It is then part of every later request. */
export async function recordStatus(ctx: RunContext, model: Model): Promise<void> {
  const { instructions, system = instructions } = await ctx.capture();
  const status = statusDue(ctx.state, {
    nowMs: ctx.services.now(),
    repeats: ctx.journal.repeats,
    sessions: ctx.resources.tools.has(AGENT_LIST) ? ctx.tree.sessions : undefined,
    prompt: { sent: system, current: instructions },
    rules: rulesOf(ctx),
    isSmall: model.isSmall === true,
  });
  if (status) await ctx.journal.record(status);
}

export async function buildRequest(ctx: RunContext, model: Model): Promise<OutgoingRequest> {
  const { state, tree, services } = ctx;
  const { settings } = tree;
  const adaptations = state.route.adaptations.get(model.name) ?? {};
  const { thinking, textTools, tailInResult, imagesFrom = 0, reasoningFrom = 0 } = adaptations;
  const view: ContextView = {
    origin: model.origin,
    imagesFrom: model.seesImages ? imagesFrom : Number.POSITIVE_INFINITY,
    droppedImages: adaptations.droppedImages,
    reasoningFrom: thinking === 'stripped' || thinking === 'off' ? Number.POSITIVE_INFINITY : reasoningFrom,
  };
  const { instructions, system = instructions } = await ctx.capture();
  const { tools, deferredTools } = await offeredTools(ctx);
  const known = [...tools, ...deferredTools.filter(({ name }) => state.disclosed.has(name))];
  const messages = buildContext(state.summary, state.turns, view);
  const isOff = thinking === 'off' || settings.effort === 'none';
  const thinkingBudget = isOff ? 0 : (settings.effort ?? settings.thinkingBudget);
  if (settings.effort && settings.thinkingBudget !== undefined) {
    ctx.warn(`An effort is set (${settings.effort}), so the thinking budget is not used.`);
  }

  const overhead = tokensOfText(system) + known.reduce((sum, tool) => sum + tokensOfTool(tool), 0);
  const correction = correctionFor(state, model.name);
  const estimate = overhead + tokensOfMessages(messages);
  const measure: CompactionInput['measure'] = (summary, turns) =>
    Math.ceil((overhead + tokensOfMessages(buildContext(summary, turns, view))) * correction);
  return {
    model,
    request: {
      system,
      tools,
      deferredTools,
      messages,
      cacheKey: state.nonce,
      longCache: needsLongCache(ctx.run, services.now()),
      tailInResult,
      textTools,
      thinkingBudget,
      padReasoning: thinking === 'padded',
    },
    adaptations,
    view,
    conversation: { turns: state.turns, summary: state.summary, task: ctx.run.task, measure },
    estimate,
    tokens: Math.ceil(estimate * correction),
    window: Math.min(
      settings.contextWindow ?? model.servedWindow?.() ?? model.contextWindow,
      model.servedWindow?.() ?? Number.POSITIVE_INFINITY,
      adaptations.contextWindow ?? Number.POSITIVE_INFINITY,
    ),
    stallTimeoutMs:
      adaptations.stallTimeoutMs ??
      (settings.stallTimeout ?? (model.isLocal ? LOCAL_STALL_SECONDS : STALL_SECONDS)) * 1000,
  };
}

/** The tools that the run began with and still has. One that was disclosed in a step since compacted is listed last. */
async function offeredTools(ctx: RunContext): Promise<{ tools: ToolSpec[]; deferredTools: ToolSpec[] }> {
  const { resources, state } = ctx;
  const all = (await ctx.capture()).tools.flatMap(({ name }) => resources.tools.get(name) ?? []);
  const deferred = all.filter((tool) => tool.deferred);
  const inHistory = new Set(state.turns.flatMap((turn) => (turn.kind === 'step' && turn.disclosed) || []));
  const isListed = ({ name }: ToolSpec): boolean => state.disclosed.has(name) && !inHistory.has(name);
  return {
    tools: [...all.filter((tool) => !tool.deferred), ...deferred.filter(isListed)],
    deferredTools: deferred.filter((tool) => !isListed(tool)),
  };
}

const toolSizes = new WeakMap<ToolSpec, number>();

function tokensOfTool(tool: ToolSpec): number {
  const tokens =
    toolSizes.get(tool) ?? tokensOfText(JSON.stringify([tool.name, tool.description, tool.parameters])) + 20;
  toolSizes.set(tool, tokens);
  return tokens;
}

export function hasImages(messages: readonly Message[]): boolean {
  return messages.some((message) => imagesIn(message).length > 0);
}

/** Reads every image of the request, so that recovery can tell which are at fault. */
export async function measureImages({ state, services }: RunContext, { view }: OutgoingRequest): Promise<SentImage[]> {
  // A step's turn holds its results, which came after its reply.
  const lastReply = state.turns.findLast((turn) => turn.kind === 'step')?.seq ?? 0;
  const images: SentImage[] = [];
  for (const turn of state.turns) {
    for (const image of messagesOf(turn, view).flatMap(imagesIn)) {
      const bytes = (await services.store.blobs.get(image.blob)) ?? new Uint8Array();
      const side = inspectImage(bytes)?.side ?? 0;
      images.push({ id: imageId(turn, image), bytes: bytes.length, side, isNew: turn.seq >= lastReply });
    }
  }
  return images;
}
