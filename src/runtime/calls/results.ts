// Turns what a tool returned into the result that is recorded, with its images fitted to the limits.

import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Call, isInToolBatch } from '../../core/calls.ts';
import { messageOf } from '../../core/errors.ts';
import type { CallResult } from '../../core/events.ts';
import { inspectImage } from '../../core/images.ts';
import { LIMITS, MB } from '../../core/limits.ts';
import type { ImagePart } from '../../core/messages.ts';
import type { Assessment, ToolOutput } from '../../core/ports/tool.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import type { AgentContext } from '../context.ts';

export const DENIED = 'The user denied this call, so it was not run. Do not ask for it again in another form.';
export const SKIPPED = 'Skipped, because an earlier change in this batch failed or was denied. Deal with that first.';
export const INTERRUPTED =
  'This call was interrupted before it finished, and its effect is unknown: it may have done all, some or none of its ' +
  'work. It was not run again. Check what happened before you repeat it.';

export async function toCallResult(ctx: AgentContext, call: Call, output: ToolOutput): Promise<CallResult> {
  const { store, redactor } = ctx.services;
  const { status = 'ok', memos, isCutOff } = output;
  const text = redactor.redact(status === 'interrupted' ? `${output.text}\n\n${INTERRUPTED}`.trim() : output.text);
  // The calls of a `tool_batch` share one result's size limit, so any that exceeds its share may be truncated later.
  const room = LIMITS.resultChars / (isInToolBatch(call) ? (ctx.run.batch?.calls.length ?? 1) : 1);
  const needsFile = output.spilled || text.length > room * 0.9 - 100;
  const path = needsFile ? store.outputPath(ctx.state.id, call.id) : undefined;
  const spill = path && (output.spilled || (await save(path, text))) ? path : undefined;

  const images: ImagePart[] = [];
  let notes = '';
  for (const image of output.images ?? []) {
    const fitted = await fitImage(image).catch((error) => ({ note: `[An image is left out: ${messageOf(error)}.]` }));
    if (fitted.note) notes += `\n${fitted.note}`;
    if (!('bytes' in fitted)) continue;
    images.push({ type: 'image', mediaType: fitted.mediaType, blob: await store.blobs.put(fitted.bytes) });
  }
  const cut = truncateMiddle(
    text,
    LIMITS.resultChars,
    spill ? `the whole is in ${spill}` : 'the rest could not be saved',
  );
  return { status, text: cut + notes, images: images.length > 0 ? images : undefined, spill, memos, isCutOff };
}

async function save(path: string, text: string): Promise<boolean> {
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(path, text, { mode: 0o600 });
    return true;
  } catch {
    return false;
  }
}

/** Journals a call's result. If it may have changed something and is no edit, this waits until that is on disk. */
export async function finishCall(
  ctx: AgentContext,
  { call, assessment }: { call: Call; assessment?: Pick<Assessment, 'summary' | 'edits' | 'changesNothing'> },
  result: CallResult,
  diff?: string,
): Promise<void> {
  const summary = !call.started && assessment && oneLine(assessment.summary);
  const event = { type: 'call_finished', call: call.id, result, ...(summary && { summary }) } as const;
  const details = { summary: assessment?.summary, diff };
  // An edit can tell by itself whether it was made, so its result waits for the sync at the end of the batch.
  const isEdit = assessment?.edits && call.started?.effect === 'idempotent';
  await ctx.journal[call.started && !isEdit && !assessment?.changesNothing ? 'commit' : 'record'](event, details);
}

// An image is scaled to every provider's limits as it enters the conversation, so no later request has to change it.

/** Claude's limit for each side, once a request holds over 20 images. */
const MAX_SIDE_PIXELS = 2000;
/** 5 MB as base64: the limit of Claude at Bedrock and Vertex. */
const MAX_IMAGE_BYTES = 3.75 * MB;
const JPEG_QUALITIES = [85, 60, 30];

interface Image {
  mediaType: string;
  bytes: Uint8Array;
}

/**
 * `note` tells the model the new size, in case it needs coordinates. An error's message is a clause, for use in a
 * sentence.
 */
export async function fitImage(image: Image): Promise<Image & { note?: string }> {
  const { side = 0 } = inspectImage(image.bytes) ?? {};
  if (side <= MAX_SIDE_PIXELS && image.bytes.length <= MAX_IMAGE_BYTES) return image;
  try {
    const { default: sharp } = await import('sharp');
    const original = sharp(image.bytes, { autoOrient: true, failOn: 'error' });
    const before = (await original.metadata()).autoOrient;
    const scaled = original.resize(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS, { fit: 'inside', withoutEnlargement: true });
    // Text in a screenshot stays sharper as PNG.
    const jpegs = JPEG_QUALITIES.map((quality) => scaled.clone().flatten({ background: 'white' }).jpeg({ quality }));
    for (const encoding of image.mediaType === 'image/jpeg' ? jpegs : [scaled.png(), ...jpegs]) {
      const { data, info } = await encoding.toBuffer({ resolveWithObject: true });
      if (data.length > MAX_IMAGE_BYTES) continue;
      const note = `[The image is scaled from ${before.width}×${before.height} to ${info.width}×${info.height} pixels.]`;
      const isResized = info.width !== before.width || info.height !== before.height;
      return { mediaType: `image/${info.format}`, bytes: data, ...(isResized && { note }) };
    }
  } catch (cause) {
    throw new Error(`it is too large to send, and could not be scaled (${messageOf(cause).trim()})`, { cause });
  }
  throw new Error('it is too large to send, even when scaled');
}
