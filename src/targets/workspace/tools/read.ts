import { statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod';
import { ToolError } from '../../../core/errors.ts';
import { fingerprint } from '../../../core/hash.ts';
import { inspectImage } from '../../../core/images.ts';
import { LIMITS, MB } from '../../../core/limits.ts';
import type { CallContext, Tool, ToolOutput } from '../../../core/ports/tool.ts';
import type { Redactor } from '../../../core/redaction.ts';
import { decode, type Encoding, encodingOf, pieceDecoder } from '../files/encoding.ts';
import { toLf } from '../files/line-ends.ts';
import { readBytes, requireFile } from '../files/open.ts';
import { readPage } from '../files/pager.ts';
import { confinePath, fileError } from '../files/paths.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { lenientInput } from './arguments.ts';

const PIECE_BYTES = MB / 4;

const schema = z.object({
  path: z.string(),
  offset: z.int().min(0).optional().describe('The first line to show, from 1.'),
  limit: z.int().min(1).optional().describe('How many lines to show at most.'),
  column: z.int().min(1).optional().describe('Where to start in the first line, if it was cut.'),
});
type Input = z.infer<typeof schema>;

export function readTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'read',
    brief: 'Read a file, or list a folder.',
    description:
      'Read a text file, see an image, or list a folder. A long file comes in pages, and says how to go on.\n' +
      'Example: {"path": "src/app.ts"}\n' +
      'Each line is shown after its number and a tab. Those are not in the file: never copy them into an edit.',
    readOnly: true,
    ...lenientInput(schema),
    assess: ({ path }) => ({ effect: 'read', summary: path }),
    async run(input, call) {
      try {
        return await read(scope, { ...input, offset: input.offset || 1 }, call);
      } catch (error) {
        throw fileError('read', input.path, error);
      }
    },
  };
}

async function read(scope: WorkspaceScope, input: Input, call: CallContext): Promise<ToolOutput> {
  const path = confinePath(scope, input.path, { reading: true });
  const shown = displayPath(scope, path);
  const stats = statSync(path);
  if (stats.isDirectory()) return { text: `${shown} is a folder:\n${await readPage([await listing(path)], input)}` };
  requireFile(stats, shown);
  scope.envFiles.refresh();
  scope.envFiles.notice(path);

  // A file too large to change needs no fingerprint, so it is never held whole.
  const whole = stats.size <= LIMITS.editedFileBytes;
  const bytes = readBytes(path, whole ? stats.size : PIECE_BYTES);
  const memos: ToolOutput['memos'] = whole ? [[path, fingerprint(bytes)]] : undefined;
  const encoding = encodingOf(bytes);

  const image = inspectImage(bytes);
  if (image && !(image.problem && encoding)) {
    const problem = whole ? image.problem : `it is over the limit of ${LIMITS.attachmentBytes / MB} MB`;
    if (problem) throw new ToolError(`${shown} is an image that can't be shown: ${problem}.`);
    const { mediaType } = image;
    return { text: `${shown} (${mediaType}, ${stats.size} bytes)`, images: [{ mediaType, bytes }], memos };
  }
  if (!encoding)
    return { text: `${shown} is a binary file of ${stats.size} bytes, and can't be shown as text.`, memos };

  // Secrets are hidden before any cut, which could leave half of one that nothing would recognise.
  const { redactor } = scope.host;
  const text = whole ? redactor.redact(toLf(decode(bytes, encoding))) : undefined;
  const pieces = text === undefined ? piecesOf(path, encoding, redactor, call.signal) : [text];
  const page = (await readPage(pieces, input)).toWellFormed();
  // A part may not show what others have changed, so after one the file stays out of date for `write`.
  const staysAsSeen = call.memos.has(path) && asksForPart(input, text ?? '');
  return {
    text: encoding.name === 'legacy' ? `${page}\n[Not UTF-8: shown as Windows-1252.]` : page,
    memos: staysAsSeen ? undefined : memos,
  };
}

function asksForPart({ offset = 1, limit }: Input, text: string): boolean {
  return offset > 1 || (limit !== undefined && text.trimEnd().split('\n', limit + 1).length > limit);
}

async function listing(folder: string): Promise<string> {
  const entries = await readdir(folder, { withFileTypes: true });
  return entries
    .map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name))
    .sort()
    .join('\n');
}

async function* piecesOf(
  path: string,
  encoding: Encoding,
  redactor: Redactor,
  signal: AbortSignal,
): AsyncIterable<string> {
  const textOf = pieceDecoder(encoding);
  const safe = redactor.stream();
  for (let position = 0; ; position += PIECE_BYTES) {
    const piece = readBytes(path, PIECE_BYTES, position);
    yield safe.push(textOf(piece));
    if (piece.length < PIECE_BYTES) break;
    await nextTurn(undefined, { signal });
  }
  yield safe.flush();
}
