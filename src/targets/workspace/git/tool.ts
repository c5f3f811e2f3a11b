import { ToolError } from '../../../core/errors.ts';
import type { Json } from '../../../core/json.ts';
import type { Assessment, CallContext, ReadBack, Tool, ToolOutput } from '../../../core/ports/tool.ts';
import { inputOf } from '../../../core/schema.ts';
import { oneLine } from '../../../core/text.ts';
import { matchesWildcard } from '../../../core/wildcard.ts';
import type { WorkspaceScope } from '../scope.ts';
import { commit, readBackCommit } from './commit.ts';
import { type GitInput, gitInput, validateGitInput } from './input.ts';
import { pull, readBackPull } from './pull.ts';
import { push, readBackPush } from './push.ts';
import { gitDiff, gitLog, gitStatus } from './reads.ts';
import { openRepository, type Repository } from './repository.ts';

type Step<Result> = (repository: Repository, input: GitInput, call: CallContext) => Promise<Result>;

/** An action that changes something writes a note just before it does, and has a `readBack` to go with it. */
const ACTIONS: Record<GitInput['action'], { run: Step<ToolOutput>; readBack?: Step<ReadBack> }> = {
  status: { run: gitStatus },
  diff: { run: gitDiff },
  log: { run: gitLog },
  commit: { run: commit, readBack: readBackCommit },
  pull: { run: pull, readBack: readBackPull },
  push: { run: push, readBack: readBackPush },
};

const DESCRIPTION = `Works with the workspace's git repository. status, diff and log only look. commit records the given \
paths, new files included; pull fast-forwards the current branch; push sends the current branch, and never forces.
Example: {"action":"commit","message":"Fix the parser","paths":["src/parse.ts"]}
The usual mistake is a commit without paths, which takes only what is already staged: give ["."] for every change. \
There are no flags; use the shell for other git commands.`;

function assess({ action, ref, remote, paths = [], message = '' }: GitInput): Assessment {
  const summary = oneLine([action, ref, remote, ...paths].filter(Boolean).join(' '));
  if (!ACTIONS[action].readBack) return { effect: 'read', summary };
  const change = { effect: 'once', summary, needsApproval: true, subjects: [action] } as const;
  if (action !== 'commit') return { ...change, summary: `${summary} (the current branch)` };
  return { ...change, preview: `${message.trim()}\n\nCommits: ${paths.join(', ') || 'what is staged'}` };
}

async function readBack(scope: WorkspaceScope, input: GitInput, call: CallContext): Promise<ReadBack> {
  if (call.notes.length === 0) return { happened: false };
  try {
    return await ACTIONS[input.action].readBack?.(await openRepository(scope, call), input, call);
  } catch (error) {
    call.signal.throwIfAborted();
    if (error instanceof ToolError) return undefined;
    throw error;
  }
}

export function gitTool(scope: WorkspaceScope): Tool {
  const tool: Tool<GitInput> = {
    name: 'git',
    description: DESCRIPTION,
    ...inputOf(gitInput),
    readOnly: false,
    checkPattern(pattern) {
      const actions = Object.keys(ACTIONS);
      if (actions.some((action) => matchesWildcard(pattern, action))) return undefined;
      return `A pattern for git matches the action alone: ${actions.join(', ')}`;
    },
    assess(input) {
      validateGitInput(scope.root, input);
      return assess(input);
    },
    async run(input, call) {
      const notes: Json[] = [];
      const noting: CallContext = {
        ...call,
        notes,
        note: (value) => call.note(value).then(() => void notes.push(value)),
      };
      const output = await ACTIONS[input.action].run(await openRepository(scope, call), input, noting);
      // A call that was stopped gets no result now, so that a resume reads back what became of it.
      if (output.status) call.signal.throwIfAborted();
      if (output.status !== 'interrupted') return output;
      // It timed out, but what hung may have been a hook that runs once the work is done.
      const found = await readBack(scope, input, noting);
      if (!found) return output;
      return found.happened ? found.output : { ...output, status: 'error' };
    },
    readBack: (input, call) => readBack(scope, input, call),
  };
  return tool;
}
