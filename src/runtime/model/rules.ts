// Describes the rules that an agent works under, so that its model needn't find them out by failing.

import { oneLine } from '../../util/text.ts';
import type { ModelStepContext } from '../context.ts';

const MAX_LISTED = 40;
const RULE_CHARS = 500;
const KEEP_TESTS =
  'The work must also pass the existing tests and their settings as they were, whatever you change. New tests are welcome.';

const PLAN_MODE =
  'Plan mode is on: only tools that read work, and edits and commands are denied. Look into the task, and answer with ' +
  'a plan for the user to review.';

type RuleSources = Pick<ModelStepContext, 'config' | 'resources' | 'settings' | 'state'>;

/** Empty where there are none. They quote the user's text, so they must be sent inside a tag that escapes it. */
export function describeRules({
  config: { allow, neverAsks },
  resources: { target, tools },
  settings,
  state,
}: RuleSources): string {
  if (settings.plan) return PLAN_MODE;
  const { allowCheckChanges } = settings;
  const verify = state.lineage ? undefined : settings.verify;
  const protect = target?.protect ?? [];
  const someNeedApproval = !allow.includes('*');
  const commands = target?.sandbox?.describe() ?? (someNeedApproval && "Commands wait for a person's approval.");
  return [
    target && tools.has('shell') && commands,
    neverAsks && 'Nobody can be asked in this run, so a call that needs approval is denied.',
    someNeedApproval && allow.length > 0 && `These calls need no approval (* is any text): ${list(allow)}.`,
    protect.length > 0 && `These paths are protected, and must not change: ${list(protect)}.`,
    verify && `At your final answer this check is run for you, and must pass: ${list([verify])}.`,
    settings.verify && !allowCheckChanges && KEEP_TESTS,
  ]
    .filter(Boolean)
    .join('\n');
}

function list(rules: readonly string[]): string {
  const shown = rules.slice(0, MAX_LISTED).map((rule) => `\`${oneLine(rule, RULE_CHARS)}\``);
  return [...shown, ...(rules.length > MAX_LISTED ? [`and ${rules.length - MAX_LISTED} more`] : [])].join(', ');
}
