// What `write` and `edit` share: checking the path, asking for approval, changing the file exactly once even across a
// crash, and showing the difference.

import { accessSync, constants, statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import * as z from 'zod';
import { parseStored, ToolError } from '../../core/errors.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import type { Assessment, CallContext, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { REDACTED, type Redactor } from '../../core/redaction.ts';
import { mayBeWatched } from '../../exec/background.ts';
import { abandonedTempFiles, unfinishedOverwrite, writeAtomically } from '../../system/atomic-write.ts';
import {
  decode,
  type Encoding,
  encode,
  encodingOf,
  namedEncoding,
  requireStorable,
  UTF8,
} from '../../system/encoding.ts';
import { isEnvFile } from '../../system/env-files.ts';
import { toLf } from '../../system/line-endings.ts';
import { fingerprint } from '../../util/hash.ts';
import { truncateMiddle } from '../../util/text.ts';
import { holdsKey } from '../changes/file-copies.ts';
import { readPathState } from '../changes/file-state.ts';
import type { WriteGuards } from '../changes/guards.ts';
import { lookAlikeName } from '../files/look-alikes.ts';
import {
  absolutePath,
  confinePath,
  fileError,
  isUnderGit,
  readBytes,
  requireFile,
  requireUsableName,
} from '../files/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';

interface ChangeInput {
  path: string;
  encoding?: string;
  allow_errors?: boolean;
}

/** A file's new text, and what to tell the model once it is written. */
export interface Revised {
  text: string;
  report: string;
}

interface Reviser<Input> {
  verb: 'write' | 'edit';
  revise(input: Input, old: ExistingFile | undefined, shown: string): Revised;
}

/** The file's hashes, journaled before the write so that a resume can tell if it happened. Null stands for no file. */
const writeIntent = z.lazy(() => z.object({ before: z.string().nullable(), after: z.string(), report: z.string() }));
type WriteIntent = z.infer<typeof writeIntent>;

export function fileChange<Input extends ChangeInput>(
  scope: WorkspaceScope,
  guards: WriteGuards,
  reviser: Reviser<Input>,
): Pick<Tool<Input>, 'readOnly' | 'checkPattern' | 'assess' | 'run'> {
  /**
   * The real path for which approval was asked. An earlier call of the batch may since have redirected it by a link.
   */
  const assessedPaths = new WeakMap<Input, string>();

  function locate({ path }: Input): string {
    if (/(^|[\\/])$/.test(path)) throw new ToolError(`"${path}" names no file. Give the path of one.`);
    requireUsableName(scope, path);
    return confinePath(scope, path);
  }

  const isSensitive = (input: Input, path: string): boolean =>
    isUnderGit(scope, input.path, path) || guards.isControlFile(absolutePath(scope.root, input.path), path);

  return {
    readOnly: false,
    checkPattern: (pattern) => (/^\.[\\/]/.test(pattern) ? 'Paths are matched without a leading "./"' : undefined),
    async assess(input): Promise<Assessment> {
      const path = locate(input);
      const shown = displayPath(scope, path);
      const edits = { paths: [path], allowErrors: input.allow_errors ?? false };
      const assessment: Assessment = {
        effect: 'idempotent',
        summary: shown,
        subjects: [shown],
        edits,
        notesFirst: true,
      };
      if (!isSensitive(input, path) && !holdsKeyNow(scope, path)) return assessment;
      assessedPaths.set(input, path);
      scope.envFiles.notice(path);
      return { ...assessment, needsApproval: true, preview: await preview(scope, reviser, input, path) };
    },
    async run(input, call) {
      const path = locate(input);
      if (assessedPaths.get(input) !== path && isSensitive(input, path)) {
        throw new ToolError(`${input.path} now leads to a file that needs approval. Ask for it again by itself.`);
      }
      try {
        return await change(scope, guards, reviser, input, path, call);
      } catch (error) {
        throw isSystemError(error) ? fileError(reviser.verb, input.path, error) : error;
      }
    },
  };
}

/** A file that holds an API key is never copied, so undo couldn't restore it, and changing it needs approval. */
function holdsKeyNow({ host }: WorkspaceScope, path: string): boolean {
  const { keys } = host.redactor;
  const bytes = keys.length > 0 ? readPathState(path).bytes : undefined;
  return bytes !== undefined && holdsKey(bytes, keys);
}

function isSystemError(error: unknown): boolean {
  return error instanceof Error && 'syscall' in error;
}

/** The whole diff to approve, or else the call's arguments, as when it builds on a call that hasn't run yet. */
async function preview<Input extends ChangeInput>(
  scope: WorkspaceScope,
  reviser: Reviser<Input>,
  input: Input,
  path: string,
): Promise<string> {
  const shown = displayPath(scope, path);
  const { redactor } = scope.host;
  const shownArguments = (): string => redactor.redact(JSON.stringify(input, null, 2));
  try {
    const old = loadForChange(path, shown, reviser.verb === 'edit' ? input.encoding : undefined);
    return (await displayDiff(shown, old?.text, reviser.revise(input, old, shown).text, redactor)) ?? shownArguments();
  } catch {
    return shownArguments();
  }
}

async function change<Input extends ChangeInput>(
  scope: WorkspaceScope,
  guards: WriteGuards,
  reviser: Reviser<Input>,
  input: Input,
  path: string,
  call: CallContext,
): Promise<ToolOutput> {
  const shown = displayPath(scope, path);
  const { redactor } = scope.host;
  const earlier = parseStored(writeIntent.optional(), call.notes.at(-1), 'an edit');
  await recoverTempFiles(path, earlier);
  scope.envFiles.notice(path);
  // An edit keeps the file's other bytes, so its `encoding` says what they are in. That of a write converts the file.
  const old = loadForChange(path, shown, reviser.verb === 'edit' ? input.encoding : undefined);
  const before = old?.fingerprint ?? null;
  const seen = call.memos.get(path);

  function done(intent: WriteIntent): ToolOutput {
    // An edit doesn't show the agent what others changed in the file, so `write` must still ask for a fresh read.
    const current = reviser.verb === 'write' || seen === undefined || seen === intent.before;
    return { text: intent.report, memos: current ? [[path, intent.after]] : undefined };
  }

  if (earlier?.after === before) return done(earlier);
  if (earlier && earlier.before !== before) {
    const text =
      `This ${reviser.verb} was interrupted, and something else has changed ${shown} since. ` +
      "It wasn't made again. Read the file to see whether it is there.";
    return { status: 'interrupted', text };
  }

  const similar = old ? undefined : lookAlikeName(path);
  if (similar && reviser.verb === 'edit') throw new ToolError(`${shown} doesn't exist. ${similar}`);
  const { text, report } = reviser.revise(input, old, shown);
  const bytes = bytesFor(text, old, shown, input.encoding);
  const warnings = placeholderWarning(old, text, shown) + (similar ? ` ${similar}` : '');
  const intent = { before, after: fingerprint(bytes), report: report + warnings };
  if (intent.after === before) return done({ ...intent, report: `${shown} already holds this. Nothing was changed.` });
  await guards.checkProtection(path, bytes);
  if (reviser.verb === 'write' && old && seen !== undefined && seen !== before) throw changedMeanwhile(shown);
  // The guards look only at the path that an edit names, but at all protected files after a command.
  if (old && scope.options.protect?.length && statSync(path).nlink > 1) {
    throw new ToolError(
      `${shown} has other hard links, which may be protected, so it wasn't changed. Use shell for it.`,
    );
  }

  await call.note(intent);
  // Someone else may have saved the file while the note was being written to the journal.
  const isUnchanged =
    confinePath(scope, input.path) === path && (loadForChange(path, shown)?.fingerprint ?? null) === before;
  if (!isUnchanged) throw changedMeanwhile(shown);
  await writeAtomically(path, bytes, { inPlace: mayBeWatched(path) });
  scope.envFiles.notice(path, { byModel: true });
  const diff = await displayDiff(shown, old?.text, text, redactor);
  return { ...done(intent), diff: diff && truncateMiddle(diff, MAX_DIFF_CHARS) };
}

/**
 * A placeholder that was copied from another file has no secret behind it. In a `.env` file that is always a mistake.
 */
function placeholderWarning(old: ExistingFile | undefined, text: string, shown: string): string {
  if (text.split(REDACTED).length <= (old?.text ?? '').split(REDACTED).length) return '';
  const advice = 'To use a secret, refer to its variable, or copy its file with a command.';
  if (!isEnvFile(shown)) return ` ${REDACTED} was written as that very text. ${advice}`;
  throw new ToolError(`${REDACTED} stands for no secret of ${shown}, so nothing was changed. ${advice}`);
}

function changedMeanwhile(shown: string): ToolError {
  return new ToolError(
    `${shown} has changed since you last saw it, so it wasn't overwritten. ` +
      'Read it again, with no offset or limit, and keep what is new.',
  );
}

/**
 * Removes the temp files of killed writes. If this call left the file half written, its temp file completes it first.
 */
async function recoverTempFiles(path: string, earlier: WriteIntent | undefined): Promise<void> {
  for (const tempPath of abandonedTempFiles(dirname(path))) {
    const bytes = earlier && (await unfinishedOverwrite(path, tempPath));
    if (bytes && fingerprint(bytes) === earlier.after) await writeAtomically(path, bytes);
    await rm(tempPath, { force: true }).catch(() => {});
  }
}

export interface ExistingFile {
  bytes: Buffer;
  fingerprint: string;
  /** Both undefined for a binary file. */
  encoding?: Encoding;
  text?: string;
}

/** The file at `path`, or undefined where there is none. Refuses one that mustn't or can't be changed. */
function loadForChange(path: string, shown: string, label?: string): ExistingFile | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  requireFile(stats, shown);
  requireWithinLimit(stats.size, `${shown} is`);
  // The mode counts for root too, and a rename would get round it.
  if ((stats.mode & 0o222) === 0) {
    throw new ToolError(`${shown} is read-only, so it wasn't changed. If it should be, make it writable first.`);
  }
  accessSync(path, constants.W_OK);
  const bytes = readBytes(path, stats.size);
  const encoding = label ? namedEncoding(label, encodingOf(bytes), bytes) : encodingOf(bytes);
  return { bytes, fingerprint: fingerprint(bytes), encoding, text: encoding && decode(bytes, encoding) };
}

export function requireWithinLimit(bytes: number, subject: string): void {
  if (bytes <= LIMITS.editedFileBytes) return;
  const limit = `${LIMITS.editedFileBytes / MB} MB`;
  throw new ToolError(`${subject} over the limit of ${limit} for a file that is written or edited. Use shell for it.`);
}

/** `text` in the encoding that `label` names, or else in that of the file that it replaces. */
function bytesFor(text: string, old: ExistingFile | undefined, shown: string, label?: string): Buffer {
  const encoding = label ? namedEncoding(label, old?.encoding) : (old?.encoding ?? UTF8);
  requireStorable(old?.text ?? '', text, encoding);
  const bytes = encode(text, encoding);
  requireWithinLimit(bytes.length, `${shown} would be`);
  return bytes;
}

const MAX_TEXT_CHARS = 2 * MB;
const MAX_DIFF_CHARS = 20_000;
const TIMEOUT_MS = 250;

/** A unified diff for a person to look at. Undefined where it would take too long to find. */
async function displayDiff(
  shown: string,
  before: string | undefined,
  after: string,
  redactor: Redactor,
): Promise<string | undefined> {
  if (Math.max(before?.length ?? 0, after.length) > MAX_TEXT_CHARS) return undefined;
  const { createTwoFilesPatch, FILE_HEADERS_ONLY } = await import('diff');
  const patch = createTwoFilesPatch(
    before === undefined ? '/dev/null' : `a/${shown}`,
    `b/${shown}`,
    toLf(before ?? ''),
    toLf(after),
    undefined,
    undefined,
    { context: 3, timeout: TIMEOUT_MS, headerOptions: FILE_HEADERS_ONLY },
  );
  return patch && redactor.redact(patch.toWellFormed());
}
