// The move and delete tools. Each names all that it will change, so it is rolled back and undone like an edit.
// Both act on a link itself, never on what it leads to.

import { lstatSync, mkdirSync, readdirSync, renameSync, rmdirSync, unlinkSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import * as z from 'zod';
import { codeOf, parseStored, ToolError } from '../../core/errors.ts';
import { MB } from '../../core/limits.ts';
import type { Assessment, CallContext, Memos, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { isEnvFile } from '../../system/env-files.ts';
import { retryWhileHeldSync } from '../../system/held-files.ts';
import { isWithin } from '../../system/paths.ts';
import { pluralize } from '../../util/text.ts';
import { holdsKey } from '../changes/file-copies.ts';
import { gapOf, memoOf, readPathState, statOf } from '../changes/file-state.ts';
import type { WriteGuards } from '../changes/guards.ts';
import { absolutePath, confinePath, fileError, isUnderGit, realHome, requireUsableName } from '../files/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

/** A copy of each file is stored, for undo. */
const MAX_ENTRIES = 2000;
const MAX_BYTES = 200 * MB;

const moveSchema = z.object({ from: z.string(), to: z.string(), allow_errors: z.boolean().optional() });
const deleteSchema = z.object({ path: z.string() });

export function moveTool(scope: WorkspaceScope, guards: WriteGuards): Tool<z.infer<typeof moveSchema>> {
  return {
    name: 'move',
    description: 'Move or rename a file or folder. to is its whole new path, and must not exist.',
    ...lenientInput(moveSchema),
    ...removal(scope, guards, ({ from, to, allow_errors: allowErrors }) => ({ verb: 'move', from, to, allowErrors })),
  };
}

export function deleteTool(scope: WorkspaceScope, guards: WriteGuards): Tool<z.infer<typeof deleteSchema>> {
  return {
    name: 'delete',
    description: 'Delete a file, or a folder with all in it.',
    ...lenientInput(deleteSchema),
    ...removal(scope, guards, ({ path }) => ({ verb: 'delete', from: path })),
  };
}

interface Request {
  verb: 'move' | 'delete';
  from: string;
  to?: string;
  allowErrors?: boolean;
}

/** The real paths of a request. `sources` has `from` and all in it, parents first, and `targets` their new places. */
interface Plan {
  from: string;
  to?: string;
  sources: string[];
  targets: string[];
  needsApproval: boolean;
}

/** Journaled before anything changes: each path's fingerprint before and after, which is null for all but a file. */
const intentSchema = z.lazy(() =>
  z.object({
    writes: z.array(z.object({ path: z.string(), before: z.string().nullable(), after: z.string().nullable() })),
    report: z.string(),
  }),
);
type Intent = z.infer<typeof intentSchema>;

function removal<Input extends object>(
  scope: WorkspaceScope,
  guards: WriteGuards,
  requestOf: (input: Input) => Request,
): Pick<Tool<Input>, 'readOnly' | 'checkPattern' | 'assess' | 'run'> {
  const assessed = new WeakMap<Input, Plan>();
  return {
    readOnly: false,
    checkPattern: (pattern) => (/^\.[\\/]/.test(pattern) ? 'Paths are matched without a leading "./"' : undefined),
    assess(input): Assessment {
      const request = requestOf(input);
      const plan = planOf(scope, guards, request);
      assessed.set(input, plan);
      const subjects = [plan.from, plan.to ?? []].flat().map((path) => displayPath(scope, path));
      const edits = { paths: [...plan.sources, ...plan.targets], allowErrors: request.allowErrors ?? false };
      return {
        effect: 'idempotent',
        summary: subjects.join(' to '),
        subjects,
        edits,
        notesFirst: true,
        needsApproval: plan.needsApproval,
      };
    },
    async run(input, call) {
      const request = requestOf(input);
      const replan = (): Plan => requireCovered(planOf(scope, guards, request), assessed.get(input), request);
      try {
        return await remove(scope, request, replan, call);
      } catch (error) {
        if (codeOf(error) === 'EXDEV') throw new ToolError(`${request.to} is on another disk. Use shell to move it.`);
        throw error instanceof Error && 'syscall' in error ? fileError(request.verb, request.from, error) : error;
      }
    },
  };
}

function planOf(scope: WorkspaceScope, guards: WriteGuards, request: Request): Plan {
  if (request.to !== undefined) requireUsableName(scope, request.to);
  const from = locate(scope, request.from);
  const to = request.to === undefined ? undefined : locate(scope, request.to);
  const sources = withContents(from, request);
  const targets = to === undefined ? [] : sources.map((path) => join(to, relative(from, path)));
  const isSensitive = (path: string, named = path): boolean =>
    isUnderGit(scope, named, path) || guards.isControlFile(absolutePath(scope.root, named), path);
  // Under another name, the secrets of a .env file would no longer be hidden.
  const exposesSecrets = targets.some((path, at) => isEnvFile(sources[at] as string) && !isEnvFile(path));
  const needsApproval =
    exposesSecrets ||
    isSensitive(from, request.from) ||
    (to !== undefined && isSensitive(to, request.to)) ||
    [...sources, ...targets].some((path) => isSensitive(path));
  return { from, to, sources, targets, needsApproval };
}

/** Resolves the links of the folders on the way, but not the last name. */
function locate(scope: WorkspaceScope, path: string): string {
  const named = absolutePath(scope.root, path);
  const real = statOf(named)?.isSymbolicLink()
    ? join(confinePath(scope, dirname(named)), basename(named))
    : confinePath(scope, path);
  if ([scope.root, ...scope.extraRoots, realHome(scope)].some((folder) => isWithin(real, folder))) {
    throw new ToolError(
      `"${path}" is or holds the workspace, or Belay's own folder. Give the path of something in it.`,
    );
  }
  return real;
}

function withContents(top: string, { verb, from }: Request): string[] {
  const paths = [top];
  let bytes = 0;
  for (const path of paths) {
    const stats = statOf(path);
    bytes += stats?.size ?? 0;
    if (paths.length > MAX_ENTRIES || bytes > MAX_BYTES) {
      const limit = `${MAX_ENTRIES} files or ${MAX_BYTES / MB} MB`;
      throw new ToolError(`${from} is over the limit of ${limit} that can be undone. Use shell to ${verb} it.`);
    }
    if (stats?.isDirectory()) for (const name of readdirSync(path).sort()) paths.push(join(path, name));
  }
  return paths;
}

/** Only the paths that were assessed have a copy for undo, and an approval. */
function requireCovered(plan: Plan, assessed: Plan | undefined, { verb, from }: Request): Plan {
  const known = new Set([...(assessed?.sources ?? []), ...(assessed?.targets ?? [])]);
  const isCovered = [...plan.sources, ...plan.targets].every((path) => known.has(path));
  if (isCovered && (assessed?.needsApproval || !plan.needsApproval)) return plan;
  throw new ToolError(`${from} has changed during this step, so nothing was done. Send the ${verb} again by itself.`);
}

async function remove(
  scope: WorkspaceScope,
  request: Request,
  replan: () => Plan,
  call: CallContext,
): Promise<ToolOutput> {
  const earlier = parseStored(intentSchema.optional(), call.notes.at(-1), `a ${request.verb}`);
  const plan = replan();
  const { from, to } = plan;
  if (earlier && !statOf(from)) return done(earlier, plan, call);
  await requirePermitted(scope, request, plan);
  const intent = intentOf(scope, request, plan);
  if (earlier && !isPartOf(intent, earlier)) {
    return { status: 'interrupted', text: `Something else has changed ${request.from} since. It was left as it is.` };
  }
  const seen = call.memos.get(from);
  if (to === undefined && seen !== undefined && seen !== (intent.writes[0]?.before ?? seen)) {
    throw new ToolError(`${request.from} has changed since you last saw it, so it wasn't deleted. Read it again.`);
  }

  if (!earlier) await call.note(intent);
  // Someone else may have saved a file while the note was being written to the journal.
  const { sources } = replan();
  if (!isPartOf(intentOf(scope, request, { ...plan, sources }), intent)) {
    throw new ToolError(`${request.from} has just changed, so nothing was done. Look at it again.`);
  }
  if (to === undefined) {
    for (const path of sources.toReversed()) (lstatSync(path).isDirectory() ? rmdirSync : unlinkSync)(path);
  } else {
    requireFree(to, request);
    mkdirSync(dirname(to), { recursive: true });
    for (const path of sources) scope.envFiles.notice(path);
    retryWhileHeldSync(() => renameSync(from, to));
  }
  return done(earlier ?? intent, plan, call);
}

function intoFolder({ from, to = '' }: Request): ToolError {
  const whole = `${to.replace(/[\\/]+$/, '')}/${basename(from)}`;
  return new ToolError(`${to} is a folder. To move ${from} into it, give the whole new path: ${whole}`);
}

function requireFree(to: string, request: Request): void {
  if (statOf(to)?.isDirectory()) throw intoFolder(request);
  if (statOf(to)) throw new ToolError(`${request.to} exists already. Give the whole new path, or delete it first.`);
}

async function requirePermitted(
  scope: WorkspaceScope,
  request: Request,
  { from, to, sources, targets }: Plan,
): Promise<void> {
  if (!lstatSync(from).isDirectory() && /[\\/]$/.test(request.to ?? '')) throw intoFolder(request);
  if (to !== undefined) requireFree(to, request);
  if (to !== undefined && isWithin(from, to)) throw new ToolError(`${request.from} can't be moved into itself.`);
  const protection = new (await import('../changes/protect.ts')).Protection(scope);
  const guarded = [...sources, ...targets].find((path) => protection.covers(path));
  if (guarded === undefined) return;
  throw new ToolError(
    `${displayPath(scope, guarded)} is protected, so nothing was changed. ` +
      'Do the task without changing it, or say why that is impossible.',
  );
}

/** Refuses what a rollback or an undo couldn't bring back. */
function intentOf(scope: WorkspaceScope, { verb }: Request, { from, to, sources }: Plan): Intent {
  const writes = sources.flatMap((path) => {
    const { state, bytes } = readPathState(path);
    // A name that isn't UTF-8 is listed, but can't be looked up.
    const gap = state ? gapOf(state) : "can't be read";
    const problem = bytes && holdsKey(bytes, scope.host.redactor.keys) ? 'holds a provider key' : gap;
    if (problem) {
      throw new ToolError(
        `${displayPath(scope, path)} ${problem}, so this couldn't be undone. Use shell to ${verb} it.`,
      );
    }
    const removed = { path, before: memoOf(state), after: null };
    return to === undefined
      ? [removed]
      : [removed, { path: join(to, relative(from, path)), before: null, after: removed.before }];
  });
  const contents = sources.length > 1 ? `, with ${pluralize(sources.length - 1, 'item')} in it` : '';
  const shown = displayPath(scope, from);
  return {
    writes,
    report: to ? `Moved ${shown} to ${displayPath(scope, to)}${contents}.` : `Deleted ${shown}${contents}.`,
  };
}

/** Whether all that is left to do was part of the `whole`. */
function isPartOf(rest: Intent, whole: Intent): boolean {
  const planned = new Map(whole.writes.map(({ path, before }) => [path, before]));
  return rest.writes.every(({ path, before }) => planned.get(path) === before);
}

/** What the agent last saw of a file goes with it, so that `write` still refuses a stale one. */
function done({ writes, report }: Intent, { from, to }: Plan, { memos }: CallContext): ToolOutput {
  const moved = writes.map(({ path }): Memos[number] => {
    const source = to !== undefined && isWithin(to, path) ? join(from, relative(to, path)) : undefined;
    return [path, (source && memos.get(source)) ?? null];
  });
  // The two named paths always count as touched, which brings the instructions of their folders.
  return {
    text: report,
    memos: moved.filter(([path, memo]) => memo || memos.has(path) || path === from || path === to),
  };
}
