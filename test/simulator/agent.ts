// The agent that a process runs: built from the library's options, with the simulated models in place of real ones.
import { buildAgentConfig } from '../../src/api/agent.ts';
import type { PendingCall } from '../../src/core/outcome.ts';
import type { HookContext, HookResult } from '../../src/core/ports/hooks.ts';
import type { RunEvent } from '../../src/core/run-events.ts';
import type { AgentOptions } from '../../src/index.ts';
import type { Invocation } from '../../src/runtime/config.ts';
import { createInvocation } from '../../src/runtime/open-resources.ts';
import { notifyOf } from './notifier.ts';
import type { Process } from './process.ts';
import { modelsOf } from './provider.ts';
import { targetOf } from './target.ts';
import { TOOLS } from './tools.ts';
import type { Universe } from './universe.ts';

export function invocationOf(process: Process, signal: AbortSignal): Invocation {
  const { universe, services } = process;
  const { random, scenario } = universe;

  async function prompt<T>(signal: AbortSignal, answer: () => T): Promise<T | undefined> {
    process.hasPrompted = true;
    await process.spendTime('a prompt', signal);
    return random.chance(0.8) ? answer() : undefined;
  }

  async function hook(_: unknown, { signal }: HookContext): Promise<HookResult> {
    await process.spendTime('a hook', signal);
    return universe.injectsFaults && random.chance(0.3) ? { block: 'Not like this.' } : undefined;
  }

  function emit(event: RunEvent): void {
    if (process.isDead || event.type !== 'tool_end' || event.status !== 'ok') return;
    const item = /^Receipt for (.+)\.$/.exec(event.text)?.[1];
    if (item) universe.receipts.set(item, event.text);
  }

  const options: AgentOptions = {
    ...scenario.settings,
    model: 'main/model',
    tools: TOOLS,
    target: scenario.hasTarget ? targetOf(process) : undefined,
    subagents: scenario.hasSubagents,
    allow: scenario.needsApproval ? ['tag', 'pay', 'ship'] : ['*'],
    approve: scenario.hasPrompt ? (call, signal) => prompt(signal, () => approves(universe, call)) : undefined,
    ask: scenario.hasPrompt ? (_, signal) => prompt(signal, () => 'Yes.') : scenario.needsApproval,
    hooks: scenario.hasHooks ? { beforeTool: [hook], afterTool: [hook], stop: [hook] } : undefined,
  };
  const models = async () => modelsOf(process);
  const config = { ...buildAgentConfig(options, undefined), models, notify: notifyOf(process) };
  return createInvocation({ config, services, context: process, signal, emit });
}

/** Asked about a call in doubt, the user checks and answers truthfully, so no effect may ever happen twice. */
export function approves({ random, effects }: Universe, call: PendingCall & { inDoubt: boolean }): boolean {
  return call.inDoubt ? !effects.has((call.args as { item: string }).item) : random.chance(0.8);
}
