// The read tool, which shows a file a page at a time.

import { statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import { inspectImage } from '../../core/images.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import type { CallContext, Tool, ToolOutput } from '../../core/ports/tool.ts';
import type { Redactor } from '../../core/redaction.ts';
import { chunkDecoder, decode, type Encoding, encodingOf, isLegacy, namedEncoding } from '../../system/encoding.ts';
import { toLf } from '../../system/line-endings.ts';
import { fingerprint } from '../../util/hash.ts';
import { head, pluralize } from '../../util/text.ts';
import { isNotebook, notebookText } from '../files/notebook.ts';
import { confinePath, fileError, readBytes, requireFile } from '../files/paths.ts';
import { isPdf, pdfPages } from '../files/pdf.ts';
import { displayPath, type WorkspaceScope } from '../scope.ts';
import { encodingArgument, lenientInput } from './arguments.ts';

const CHUNK_BYTES = MB / 4;
/** A PDF or a notebook has to be held whole. */
const MAX_DOCUMENT_BYTES = 100 * MB;

const schema = z.object({
  path: z.string(),
  offset: z.int().min(0).optional().describe('The first line to show, from 1.'),
  limit: z.int().min(1).optional().describe('How many lines to show at most.'),
  column: z.int().min(1).optional().describe('Where to start in the first line, if it was cut.'),
  encoding: encodingArgument,
});
type Input = z.infer<typeof schema>;

export function readTool(scope: WorkspaceScope): Tool<Input> {
  return {
    name: 'read',
    brief: 'Read a file, or list a folder.',
    description:
      'Read a text file, notebook, PDF or image, or list a folder. A long file comes in pages, and says how to go on.\n' +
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
  const bytes = readBytes(path, whole ? stats.size : CHUNK_BYTES);
  const memos: ToolOutput['memos'] = whole ? [[path, fingerprint(bytes)]] : undefined;
  const found = encodingOf(bytes, { isPartial: !whole });
  const encoding = input.encoding ? namedEncoding(input.encoding, found, whole ? bytes : undefined) : found;

  const image = inspectImage(bytes);
  if (image && !(image.problem && encoding)) {
    const problem = whole ? image.problem : `it is over the limit of ${LIMITS.attachmentBytes / MB} MB`;
    if (problem) throw new ToolError(`${shown} is an image that can't be shown: ${problem}.`);
    const { mediaType } = image;
    return { text: `${shown} (${mediaType}, ${stats.size} bytes)`, images: [{ mediaType, bytes }], memos };
  }
  const { redactor } = scope.host;
  function documentBytes(): Buffer {
    if (stats.size <= MAX_DOCUMENT_BYTES) return whole ? bytes : readBytes(path, stats.size);
    throw new ToolError(`${shown} is over the limit of ${MAX_DOCUMENT_BYTES / MB} MB for a PDF or notebook.`);
  }
  if (isPdf(path, bytes)) {
    const pages = redacted(pdfPages(documentBytes(), shown, call.signal), redactor);
    return { text: (await readPage(pages, input)).toWellFormed(), memos };
  }
  if (!encoding)
    return { text: `${shown} is a binary file of ${stats.size} bytes, and can't be shown as text.`, memos };

  // Secrets are hidden before any cut, which could leave half of one that nothing would recognise.
  const cells = isNotebook(path) ? notebookText(decode(documentBytes(), encoding), redactor.redact) : undefined;
  const plain = cells ?? (whole ? decode(bytes, encoding) : undefined);
  const text = plain && redactor.redact(toLf(plain));
  const chunks = text === undefined ? redacted(readChunks(path, encoding, call.signal), redactor) : [text];
  const page = (await readPage(chunks, input)).toWellFormed();
  const notebookNote = cells ? CELLS_NOTE : NO_CELLS_NOTE;
  const note = (isNotebook(path) ? notebookNote : '') + encodingNote(encoding);
  // A partial read may miss what others have changed, so it doesn't count as the fresh read that `write` asks for.
  const isPartialReread = call.memos.has(path) && asksForPart(input, text ?? '');
  return { text: page + note, memos: isPartialReread ? undefined : memos };
}

const NO_CELLS_NOTE = '\n[Shown as it is stored: the notebook has no cells, or is not valid JSON.]';
const CELLS_NOTE = "\n[A notebook, shown as cells. edit changes a cell's text as shown here; write needs the JSON.]";

function encodingNote(encoding: Encoding): string {
  if (!isLegacy(encoding)) return '';
  return `\n[Not UTF-8: shown as ${encoding.name}${encoding.isGuess ? ', which is a guess' : ''}.]`;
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

async function* readChunks(path: string, encoding: Encoding, signal: AbortSignal): AsyncIterable<string> {
  const decodeChunk = chunkDecoder(encoding);
  for (let position = 0; ; position += CHUNK_BYTES) {
    const chunk = readBytes(path, CHUNK_BYTES, position);
    yield decodeChunk(chunk);
    if (chunk.length < CHUNK_BYTES) break;
    await nextTurn(undefined, { signal });
  }
}

async function* redacted(chunks: AsyncIterable<string>, redactor: Redactor): AsyncIterable<string> {
  const redacting = redactor.stream();
  for await (const chunk of chunks) yield redacting.push(chunk);
  yield redacting.flush();
}

/** Leaves room in a result for the note on how to go on. */
const PAGE_CHARS = LIMITS.resultChars - 1000;
const LINE_CHARS = 10_000;

interface PageRequest {
  offset?: number;
  limit?: number;
  column?: number;
}

/**
 * One page of numbered lines from a text that comes in chunks. Holds no more than the page, and stops once it is full.
 */
async function readPage(
  chunks: Iterable<string> | AsyncIterable<string>,
  { offset = 1, limit = Number.POSITIVE_INFINITY, column = 1 }: PageRequest,
): Promise<string> {
  const rows: string[] = [];
  let room = PAGE_CHARS;
  let number = 1;
  let line = { kept: '', chars: 0 };
  const skipped = (): number => (number === offset ? column - 1 : 0);

  function extend(part: string): void {
    if (number >= offset && line.kept.length <= LINE_CHARS) {
      const from = Math.max(0, skipped() - line.chars);
      line.kept += part.slice(from, from + LINE_CHARS + 1);
    }
    line.chars += part.length;
  }

  /** Returns false if the page is full. */
  function endLine(): boolean {
    if (number >= offset) {
      const row = `${number}\t${shorten(line.kept, number, skipped(), line.chars)}`;
      if (rows.length >= limit || row.length >= room) return false;
      rows.push(row);
      room -= row.length + 1;
    }
    number++;
    line = { kept: '', chars: 0 };
    return true;
  }

  const fullPage = (): string => `${rows.join('\n')}\n[There is more. Go on with offset=${number}.]`;
  for await (const chunk of chunks) {
    let at = 0;
    for (let end = chunk.indexOf('\n'); end >= 0; at = end + 1, end = chunk.indexOf('\n', at)) {
      extend(chunk.slice(at, end));
      if (!endLine()) return fullPage();
    }
    extend(chunk.slice(at));
  }
  if (line.chars > 0 && !endLine()) return fullPage();
  if (rows.length > 0) return rows.join('\n');
  return number === 1
    ? '[It is empty.]'
    : `[Offset ${offset} is past the end: it has ${pluralize(number - 1, 'line')}.]`;
}

function shorten(kept: string, number: number, skipped: number, chars: number): string {
  const line = kept.replace(/\r$/, '');
  if (line.length <= LINE_CHARS) return line;
  const shown = head(line, LINE_CHARS);
  const next = `offset=${number} column=${skipped + shown.length + 1}`;
  return `${shown}[… line cut: it has ${chars} characters. Read on with ${next}.]`;
}
