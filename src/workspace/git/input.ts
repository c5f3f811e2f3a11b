// The git tool's arguments, checked so that none can be taken for an option or reach outside the workspace.

import { relative, resolve, sep } from 'node:path';
import { z } from 'zod';
import { ToolError } from '../../core/errors.ts';
import { isWithin } from '../../system/paths.ts';
import { oneLine } from '../../util/text.ts';

export const gitInput = z.object({
  action: z.enum(['status', 'diff', 'log', 'commit', 'pull', 'push']),
  paths: z
    .array(z.string().max(4096))
    .max(200)
    .optional()
    .describe('status, diff, log, commit: files or folders in the workspace. No globs.'),
  ref: z.string().max(300).optional().describe('diff, log: a revision or a range, such as HEAD~1 or main..HEAD.'),
  staged: z.boolean().optional().describe('diff: show what is staged.'),
  limit: z.int().min(1).max(500).optional().describe('log: how many commits. Default 20.'),
  message: z.string().max(100_000).optional().describe('commit: the message.'),
  remote: z.string().max(200).optional().describe("pull, push: a remote's name. Default: the branch's own."),
});

export type GitInput = z.infer<typeof gitInput>;

const ARGUMENTS: Record<GitInput['action'], readonly string[]> = {
  status: ['paths'],
  diff: ['paths', 'ref', 'staged'],
  log: ['paths', 'ref', 'limit'],
  commit: ['paths', 'message'],
  pull: ['remote'],
  push: ['remote'],
};

/** Neither can begin an option. A colon would name a blob or a URL. */
const isRevision = (text: string): boolean => /^[\p{L}\p{N}_@][\p{L}\p{M}\p{N}_@./{}^~+#-]*$/u.test(text);
export const REMOTE_NAME = /^\w[\w./-]*$/;

const quoted = (text: string): string => JSON.stringify(oneLine(text));

/**
 * Paths as pathspecs that mean exactly themselves. None means the whole workspace, which may be part of a repository.
 */
export function pathspecs(root: string, paths: readonly string[] = []): string[] {
  return (paths.length > 0 ? paths : ['.']).map((path) => {
    if (!path || path.includes('\0') || path.startsWith(':')) {
      throw new ToolError(`${quoted(path)} is not a plain path. Name a file or folder, without pathspec magic.`);
    }
    const absolute = resolve(root, path);
    if (!isWithin(root, absolute)) throw new ToolError(`${quoted(path)} is outside the workspace. Name a path in it.`);
    const route = relative(root, absolute).split(sep).join('/');
    return route ? `:(literal)${route}` : '.';
  });
}

/** Refuses what the flat schema lets through. An argument that was ignored could make a call do the unexpected. */
export function validateGitInput(root: string, { action, ...rest }: GitInput): void {
  const takes = ARGUMENTS[action];
  for (const [name, value] of Object.entries(rest)) {
    // Some models fill every field, with an empty value or a number where they mean none.
    if (takes.includes(name) || name === 'limit' || !value || (Array.isArray(value) && value.length === 0)) continue;
    const scope = takes.includes('remote') ? ' It always works on the whole current branch.' : '';
    throw new ToolError(`git ${action} takes no ${name}, only: ${takes.join(', ')}.${scope}`);
  }
  const { paths, ref, remote, message } = rest;
  pathspecs(root, paths);
  if (ref && !isRevision(ref)) {
    throw new ToolError(`${quoted(ref)} is not a revision. Give a branch, tag, hash or range; options aren't taken.`);
  }
  if (remote && !REMOTE_NAME.test(remote)) {
    throw new ToolError(`${quoted(remote)} is not a remote's name. Give one such as origin, not a URL or a refspec.`);
  }
  if (action === 'commit' && (!message?.trim() || message.includes('\0'))) {
    throw new ToolError('git commit needs a message, in plain text.');
  }
}
