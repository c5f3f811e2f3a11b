// Calls the user's hooks, each under a time limit.
import { BelayError, messageOf } from '../core/errors.ts';
import { LIMITS } from '../core/limits.ts';
import type { HookContext, HookResult } from '../core/ports/hooks.ts';
import { isRecord } from '../util/json.ts';
import { truncateMiddle } from '../util/text.ts';
import { GRACE_MS, withTimeout } from './abort.ts';
import type { HookRunnerContext } from './context.ts';

const DEFAULT_TIMEOUT_SECONDS = 60;

type Hook<Input> = (input: Input, context: HookContext) => HookResult | Promise<HookResult>;

/** `reason` says why it didn't pass. */
type HookDecision = { passed: boolean; reason?: string };

/**
 * Calls each hook in order, and the last one to allow or block decides. A hook that throws is skipped with a warning.
 * Returns undefined if there are no hooks.
 */
export async function runHooks<Input>(
  ctx: HookRunnerContext,
  hooks: readonly Hook<Input>[] | undefined,
  input: Input,
): Promise<HookDecision | undefined> {
  if (!hooks?.length) return undefined;
  let reason: string | undefined;
  for (const hook of hooks) {
    const verdict = await callHook(ctx, hook, input).catch((error: unknown) => {
      ctx.signal.throwIfAborted();
      ctx.warn(`A hook failed and was passed over: ${messageOf(error)}`);
    });
    if (isRecord(verdict) && ('block' in verdict || verdict.allow)) reason = blockReasonOf(verdict);
  }
  return { passed: reason === undefined, reason };
}

/** A call passes only if no `beforeTool` hook throws or blocks. All are called regardless, since one may keep a log. */
export async function runBeforeToolHooks(
  ctx: HookRunnerContext,
  tool: string,
  args: unknown,
): Promise<HookDecision | undefined> {
  const hooks = ctx.hooks.beforeTool;
  if (!hooks?.length) return undefined;
  let reason: string | undefined;
  for (const hook of hooks) {
    const verdict = await callHook(ctx, hook, { tool, args }).catch((error: unknown) => {
      ctx.signal.throwIfAborted();
      ctx.warn(`A beforeTool hook failed, so a call to ${tool} was denied: ${messageOf(error)}`);
      return { block: `The hook failed, and no call runs without its check: ${messageOf(error)}` };
    });
    reason ??= blockReasonOf(verdict);
  }
  return { passed: reason === undefined, reason };
}

function blockReasonOf(verdict: unknown): string | undefined {
  if (!isRecord(verdict) || !('block' in verdict)) return undefined;
  return truncateMiddle(String(verdict.block), LIMITS.resultChars / 4) || 'It gave no reason.';
}

async function callHook<Input>(ctx: HookRunnerContext, hook: Hook<Input>, input: Input): Promise<HookResult> {
  const { hookTimeout = DEFAULT_TIMEOUT_SECONDS } = ctx.settings;
  const timeoutMs = hookTimeout * 1000;
  const late = (): Error => new Error(`it took more than ${hookTimeout} s`);
  // Hook commands run in the root's folder. In a subagent's, `sh policy.sh` would find no script, or the model's.
  const target = await ctx.rootTarget();
  const dir = ctx.resources.target?.location;
  return withTimeout({ parent: ctx.signal, ms: timeoutMs, late, graceMs: GRACE_MS }, async (signal) => {
    const verdict = await hook(structuredClone(input), {
      session: ctx.state.id,
      agent: ctx.path,
      dir: dir === target?.location ? undefined : dir,
      context: ctx.userContext,
      signal,
      async exec(line, stdin) {
        if (!target) throw new BelayError('usage', 'A hook can run commands only where the agent has a target.');
        return target.runCommand({ line, stdin, timeoutMs, signal, processes: ctx.processes });
      },
    });
    signal.throwIfAborted();
    return verdict;
  });
}
