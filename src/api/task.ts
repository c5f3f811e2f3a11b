// A task and its attachments, read and checked before anything is stored.
import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { BelayError, codeOf, messageOf } from '../core/errors.ts';
import { inspectImage } from '../core/images.ts';
import { LIMITS, MB } from '../core/limits.ts';
import { wrapInTag } from '../core/tags.ts';
import { fitImage } from '../runtime/images.ts';
import type { Task } from '../runtime/lifecycle.ts';
import { decode, encodingOf } from '../targets/workspace/files/encoding.ts';

export async function readTask(text: string, attachments: readonly string[] = []): Promise<Task> {
  checkHasTask(text);
  checkTaskSize(Buffer.byteLength(text));
  const task: Task = { text, images: [] };
  for (const path of attachments) {
    try {
      await attach(task, basename(path), await readAttachment(path));
    } catch (error) {
      const problem = codeOf(error) === 'ENOENT' ? "it doesn't exist" : messageOf(error);
      throw new BelayError('usage', `Can't attach ${path}: ${problem}.`, { cause: error });
    }
  }
  return task;
}

export function checkHasTask(text: unknown): void {
  if (typeof text !== 'string' || !text.trim()) {
    throw new BelayError('usage', 'The task is empty. Say what the agent should do.');
  }
}

export function checkTaskSize(bytes: number): void {
  if (bytes <= LIMITS.taskBytes) return;
  const advice = 'Put it in a file for the agent to read.';
  throw new BelayError('usage', `The task is larger than ${LIMITS.taskBytes / MB} MB, the limit. ${advice}`);
}

async function readAttachment(path: string): Promise<Buffer> {
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error("it isn't a regular file");
  if (stats.size > LIMITS.attachmentBytes) {
    throw new Error(`it is larger than ${LIMITS.attachmentBytes / MB} MB, the limit`);
  }
  return readFile(path);
}

async function attach(task: Task, name: string, bytes: Buffer): Promise<void> {
  const image = inspectImage(bytes);
  const encoding = image ? undefined : encodingOf(bytes);
  if (image?.problem) throw new Error(image.problem);
  if (image) {
    const { note, ...fitted } = await fitImage({ mediaType: image.mediaType, bytes });
    task.images.push(fitted);
    if (note) task.text += `\n\n${wrapInTag('attachment', { name }, note)}`;
  } else if (encoding) task.text += `\n\n${wrapInTag('attachment', { name }, decode(bytes, encoding))}`;
  else throw new Error('it is neither text nor a PNG, JPEG, GIF or WebP image');
}
