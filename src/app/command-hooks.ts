// Hooks from the settings: shell commands that read JSON on stdin, and answer with an exit code or a JSON decision.

import type { HookContext, HookResult, Hooks } from '../core/ports/hooks.ts';
import { isRecord, tryParseJson } from '../util/json.ts';
import { oneLine } from '../util/text.ts';
import type { Settings } from './settings/validate.ts';

const BLOCKING_EXIT_CODE = 2;
const SAYS_BLOCK = /"decision"\s*:\s*"block"/;

/** Turns the commands of the settings into the functions that the library takes. */
export function commandHooks(commands: NonNullable<Settings['hooks']>): Hooks {
  const hooksFor = (kind: keyof Hooks) =>
    commands[kind]?.map((command) => (input: object, hook: HookContext) => runHook(command, kind, input, hook));
  return { stop: hooksFor('stop'), beforeTool: hooksFor('beforeTool'), afterTool: hooksFor('afterTool') };
}

async function runHook(command: string, kind: string, input: object, hook: HookContext): Promise<HookResult> {
  const stdin = `${JSON.stringify({ hook: kind, session: hook.session, agent: hook.agent, dir: hook.dir, ...input })}\n`;
  const { ended, exitCode, output } = await hook.exec(command, stdin);
  const { decision, reason } = decisionIn(output);
  const name = `"${oneLine(command)}"`;
  const block = (why: unknown): HookResult => ({
    block: (typeof why === 'string' && why.trim()) || `The hook ${name} blocked this, and gave no reason.`,
  });

  if (ended !== 'exited')
    throw new Error(`${name} ${ended === 'unstartable' ? `can't start: ${output}` : 'did not finish'}`);
  if (decision === 'block') return block(reason);
  if (exitCode === BLOCKING_EXIT_CODE) return block(output);
  if (exitCode !== 0) throw new Error(`${name} exited with ${exitCode}. ${oneLine(output, 300)}`.trim());
  if (decision !== undefined && decision !== 'allow') {
    throw new Error(
      `${name} gave the decision ${oneLine(JSON.stringify(decision))}, which is neither "block" nor "allow".`,
    );
  }
  return decision === 'allow' ? { allow: true } : undefined;
}

/** The output holds stderr too, so the decision may be one line among others. */
function decisionIn(output: string): Record<string, unknown> {
  const candidates = [output.slice(output.indexOf('{'), output.lastIndexOf('}') + 1), ...output.split('\n').reverse()];
  for (const candidate of candidates.filter((text) => text.includes('"decision"'))) {
    const value = tryParseJson(candidate);
    if (isRecord(value) && 'decision' in value) return value;
  }
  // Long output is cut, and stderr may run into the JSON. A block must not be lost for that.
  return SAYS_BLOCK.test(output) ? { decision: 'block', reason: output } : {};
}
