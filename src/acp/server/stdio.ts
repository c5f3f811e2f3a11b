// The editor's messages on stdin and stdout. The SDK hangs up at one that is too large, which would stop the runs of
// every session, so such a message is refused here and never reaches it.

import { Readable, Writable } from 'node:stream';
import { DEFAULT_MAX_MESSAGE_BYTES, ndJsonStream } from '@agentclientprotocol/sdk';
import { MB } from '../../core/limits.ts';
import { tryParseJson } from '../../util/json.ts';

const INVALID_REQUEST = -32600;
const NEWLINE = 10;
/** Enough of a message's start and end for its short members, which stand on either side of its `params`. */
const EDGE_BYTES = 512;
const OTHER_MEMBER = String.raw`\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*`;
const ID_MEMBER = String.raw`\s*"id"\s*:\s*(-?\d+|"[^"]*")\s*`;
const ID_AT_START = new RegExp(String.raw`^\s*\{(?:${OTHER_MEMBER},)*${ID_MEMBER}`);
const ID_AT_END = new RegExp(String.raw`${ID_MEMBER}(?:,${OTHER_MEMBER})*\}\s*$`);

export function openStdio(): ReturnType<typeof ndJsonStream> {
  const input = Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>;
  return ndJsonStream(Writable.toWeb(process.stdout), input.pipeThrough(withoutLargeMessages()));
}

function withoutLargeMessages(): TransformStream<Uint8Array, Uint8Array> {
  let pieces: Uint8Array[] = [];
  let size = 0;
  let start: string | undefined;

  function add(piece: Uint8Array): void {
    pieces.push(piece);
    size += piece.length;
    if (size <= DEFAULT_MAX_MESSAGE_BYTES) return;
    const kept = Buffer.concat(pieces);
    start ??= kept.toString('utf8', 0, EDGE_BYTES);
    pieces = [kept.subarray(-EDGE_BYTES)];
  }

  function endLine(output: TransformStreamDefaultController<Uint8Array>): void {
    const line = Buffer.concat(pieces);
    if (start === undefined) output.enqueue(line);
    else refuse(start, line.toString());
    [pieces, size, start] = [[], 0, undefined];
  }

  return new TransformStream({
    transform(chunk, output) {
      let from = 0;
      for (let end = chunk.indexOf(NEWLINE) + 1; end > 0; end = chunk.indexOf(NEWLINE, from) + 1) {
        add(chunk.subarray(from, end));
        endLine(output);
        from = end;
      }
      add(chunk.subarray(from));
    },
    flush: endLine,
  });
}

function refuse(start: string, end: string): void {
  const id = tryParseJson((ID_AT_START.exec(start) ?? ID_AT_END.exec(end))?.[1] ?? '') ?? null;
  const message = `The message is larger than ${DEFAULT_MAX_MESSAGE_BYTES / MB} MB. Send fewer or smaller attachments.`;
  process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, error: { code: INVALID_REQUEST, message } })}\n`);
}
