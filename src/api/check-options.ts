// Checks the options and the task that a caller passes in.

import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { z } from 'zod';
import { BelayError, checkOptionsOf, codeOf, messageOf } from '../core/errors.ts';
import { MODEL_CATEGORIES } from '../core/failure.ts';
import { inspectImage } from '../core/images.ts';
import { LIMITS, MB } from '../core/limits.ts';
import { jsonSchemaOf } from '../core/schema.ts';
import { optionSchemas, PLAIN_TYPES } from '../core/setting-types.ts';
import { isStoreChoice, STORE_CHOICES } from '../core/store-choice.ts';
import { providersShape } from '../models/custom-providers.ts';
import { fitImage } from '../runtime/calls/results.ts';
import type { Task } from '../runtime/lifecycle.ts';
import { decode, encodingOf } from '../system/encoding.ts';
import { wrapInTag } from '../util/prompt-tags.ts';
import { oneLine } from '../util/text.ts';
import type { AgentOptions, EventsOptions, ResumeOptions, RunOptions, SessionFilter } from './options.ts';

const withMethod = (method: string, what: string): z.ZodType =>
  z.custom((value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function', `expected ${what}`);

/** Built on first use, because the command line checks its own settings and shouldn't pay for this at start-up. */
const options = z.lazy(() => {
  const callback = z.custom((value) => typeof value === 'function', 'expected a function');
  const model = z.union([z.string(), withMethod('doStream', 'a model')], 'expected "provider/id" or an AI SDK model');

  const pattern = z.union([z.string().min(1), z.instanceof(RegExp)], 'expected some text or a RegExp').optional();
  const rule = z
    .strictObject({
      category: z.enum(MODEL_CATEGORIES),
      status: z.union([z.int(), z.array(z.int())]).optional(),
      code: pattern,
      message: pattern,
    })
    .refine(({ status, code, message }) => status ?? code ?? message, 'needs a status, a code or a message');

  const agentType = z.strictObject({
    description: z.string(),
    instructions: z.string().optional(),
    model: model.optional(),
    tools: z.union([z.array(z.string()), z.literal('read')]).optional(),
  });

  return z
    .strictObject({
      ...optionSchemas('run'),
      model,
      fallbackModels: z.array(model),
      summaryModel: model,
      baseUrl: z.string(),
      providers: providersShape,
      instructions: z.string(),
      tools: z.array(
        z.union([withMethod('assess', 'a tool'), withMethod('open', 'a toolset')], 'expected a tool from defineTool'),
      ),
      target: withMethod('open', 'a target, such as workspace()'),
      output: z.custom(
        (value) => (value as AgentOptions['output'])?.['~standard']?.jsonSchema,
        'expected a schema, such as one of Zod 4.2 or later',
      ),
      allow: PLAIN_TYPES.rules.option(),
      deny: z.array(z.string()),
      approve: callback,
      ask: z.union([z.boolean(), callback]),
      giveUp: z.boolean(),
      subagents: z.union([z.boolean(), z.record(z.string(), agentType)]),
      hooks: z
        .strictObject({ beforeTool: z.array(callback), afterTool: z.array(callback), stop: z.array(callback) })
        .partial(),
      recovery: z
        .strictObject({
          rules: z.array(rule),
          strategies: z.array(z.looseObject({ name: z.string(), handles: z.array(z.string()), decide: callback })),
        })
        .partial(),
      tracer: withMethod('startSpan', 'a tracer, such as trace.getTracer("belay") of @opentelemetry/api'),
      traceContent: z.boolean(),
      store: z.custom(isStoreChoice, `expected ${STORE_CHOICES}`),
      home: z.string().min(1),
    } satisfies Record<keyof AgentOptions, z.ZodType>)
    .partial()
    .extend({ model });
});

/** Throws a usage error that names the option. */
export function checkOptions(given: AgentOptions): void {
  checkOptionsOf('createAgent', options, given);
  if (given.output) jsonSchemaOf(given.output, 'createAgent: output');
  if (given.verify && !given.target) {
    throw new BelayError('usage', 'createAgent: verify needs a target to run in, such as workspace().');
  }
}

const decision = () => z.union([z.boolean(), z.array(z.string())], 'expected a list of call ids, or true').optional();
const signal = () => withMethod('addEventListener', 'an AbortSignal').optional();

/** One schema serves `run`, `resume`, `inspect` and `watch`, so that a program may pass each the same object. */
const callOptions = z.lazy(() =>
  z.strictObject({
    context: z.unknown().optional(),
    signal: signal(),
    session: z.string().optional(),
    attachments: z.array(z.string()).optional(),
    retry: z.boolean().optional(),
    approve: decision(),
    deny: decision(),
    answer: z.string().optional(),
  } satisfies Record<keyof (RunOptions & ResumeOptions), z.ZodType>),
);

export function checkCallOptions(method: string, given: RunOptions & ResumeOptions): void {
  checkOptionsOf(method, callOptions, given);
  const { approve, deny } = given;
  if (typeof approve === 'object' && typeof deny === 'object') {
    const denied = new Set(deny);
    const both = approve.find((id) => denied.has(id));
    if (both !== undefined)
      throw new BelayError('usage', `The call "${oneLine(both, 80)}" is in both approve and deny.`);
  } else if (approve && deny) {
    throw new BelayError('usage', 'Give either approve or deny, not both, or a list of call ids for each.');
  }
  if (Buffer.byteLength(given.answer ?? '') > LIMITS.taskBytes) {
    throw new BelayError('usage', `The answer is larger than ${LIMITS.taskBytes / MB} MB, the limit.`);
  }
}

export function checkEventsOptions(given: EventsOptions): void {
  const after = z.int("expected an event's seq, as a number").nonnegative().optional();
  checkOptionsOf('events', z.strictObject({ after, signal: signal() }), given);
}

const STATES = ['running', 'interrupted', 'stopped', 'paused', 'failed', 'completed', 'unreadable'] as const;

export function checkSessionFilter(given: SessionFilter): void {
  const state = z.union([z.enum(STATES), z.array(z.enum(STATES))], `expected one or a list of: ${STATES.join(', ')}`);
  checkOptionsOf('sessions', z.strictObject({ state: state.optional() }), given);
}

// A task and its attachments, read and checked before anything is stored.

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

export async function attachBytes(task: Task, name: string, bytes: Buffer): Promise<void> {
  try {
    await attach(task, name, bytes);
  } catch (cause) {
    throw new BelayError('usage', `Can't attach ${name}: ${messageOf(cause)}.`, { cause });
  }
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
