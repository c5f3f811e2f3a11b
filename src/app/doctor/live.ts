// Doctor's live check: tries the model with real requests.

import { randomInt } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crc32, deflateSync } from 'node:zlib';
import { z } from 'zod';
import { createAgent } from '../../api/agent.ts';
import { defineTool } from '../../api/define-tool.ts';
import type { AgentOptions } from '../../api/options.ts';
import type { EntryOf } from '../../core/events.ts';
import type { Failure } from '../../core/failure.ts';
import type { Model } from '../../core/ports/model.ts';
import type { RunResult } from '../../core/run-events.ts';
import type { Usage } from '../../core/usage.ts';
import { oneLine } from '../../util/text.ts';
import { readLog } from '../sessions.ts';
import type { Diagnostic } from './setup.ts';

// A picture that is new each time, so that only a model that sees it can say what it shows.

const COLOURS = {
  red: [255, 0, 0],
  green: [0, 170, 0],
  blue: [0, 0, 255],
  yellow: [255, 255, 0],
  black: [0, 0, 0],
  white: [255, 255, 255],
};

const STRIPE_PIXELS = 128;
const SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');
const EIGHT_BIT_RGB = Buffer.from([8, 2, 0, 0, 0]);
const NO_FILTER = 0;

/** A square PNG of upright stripes. */
function stripesPng(colours: readonly (keyof typeof COLOURS)[]): Uint8Array {
  const side = colours.length * STRIPE_PIXELS;
  const pixels = colours.flatMap((colour) => Array<number[]>(STRIPE_PIXELS).fill(COLOURS[colour]).flat());
  const rows = Array<Buffer>(side).fill(Buffer.from([NO_FILTER, ...pixels]));
  return Buffer.concat([
    SIGNATURE,
    chunk('IHDR', uint32(side), uint32(side), EIGHT_BIT_RGB),
    chunk('IDAT', deflateSync(Buffer.concat(rows))),
    chunk('IEND'),
  ]);
}

function chunk(type: string, ...data: Buffer[]): Buffer {
  const body = Buffer.concat([Buffer.from(type), ...data]);
  return Buffer.concat([uint32(body.length - type.length), body, uint32(crc32(body))]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

// One short run on the real model, through the same code as any other, judged by its journal.

const MAX_STEPS = 6;
const MAX_FAILURES = 4;
const DEADLINE_SECONDS = 300;
/** With 20 tokens or so to a row, well past the 4,096 below which some models cache nothing. */
const PADDING_ROWS = 300;

const TASK = `This is a test of the connection. Do these one at a time:
1. Call get_numbers.
2. Think, and multiply the first number by the second. Call get_picture with the two numbers and their product.
3. Answer with only the colours of the picture's three stripes, from left to right. Each is one of: \
${Object.keys(COLOURS).join(', ')}.`;

const ASK_FOR_REPORT = 'If the model should be able to do this, send us the report below.';

/** What a maintainer needs to know. It holds no key, address, path or text of the user's. */
export interface LiveReport {
  model: string;
  outcome: string;
  steps: (Usage & { reasoning: boolean; calls: number })[];
  failures: string[];
  usage: Usage;
}

type LiveOptions = Pick<
  AgentOptions,
  'baseUrl' | 'providers' | 'prices' | 'effort' | 'thinkingBudget' | 'contextWindow' | 'stallTimeout'
>;

/** The inputs and results of the test run. */
interface Trial {
  model: Model;
  colours: string[];
  /** Whether the model passed the numbers from one tool on to the next. */
  usedResult: boolean;
  result: RunResult;
  replies: EntryOf<'model_replied'>[];
  recoveries: EntryOf<'recovery_decided'>[];
}

export async function diagnoseLive(
  model: Model,
  options: LiveOptions,
): Promise<{ findings: Diagnostic[]; report: LiveReport }> {
  const trial = await runTrial(model, options);
  const { result, replies, recoveries } = trial;
  const outcome = result.reason ? `${result.outcome} (${result.reason})` : result.outcome;
  const ending =
    result.outcome === 'completed' ? [] : [broken(`The run ended as ${outcome}.`, 'The report below says why.')];
  return {
    findings: [...ending, toolCall(trial), reasoning(trial), image(trial), cache(trial)],
    report: {
      model: model.name,
      outcome,
      steps: replies.map((reply) => ({
        ...reply.usage,
        reasoning: hasReasoning(reply),
        calls: reply.parts.filter(({ type }) => type === 'call').length,
      })),
      failures: recoveries.map(({ failure, decision }) => `${describe(failure)} Then: ${decision.action}.`),
      usage: result.usage,
    },
  };
}

async function runTrial(model: Model, options: LiveOptions): Promise<Trial> {
  const numbers = { first: randomInt(100, 1000), second: randomInt(100, 1000) };
  const unused = Object.keys(COLOURS) as (keyof typeof COLOURS)[];
  const colours = [1, 2, 3].flatMap(() => unused.splice(randomInt(unused.length), 1));
  let usedResult = false;
  const tools = [
    defineTool({
      name: 'get_numbers',
      description: 'Gives two numbers.',
      input: z.object({}),
      effect: 'read',
      run: () => numbers,
    }),
    defineTool({
      name: 'get_picture',
      description: 'Gives a picture, for the numbers from get_numbers.',
      input: z.object({ first: z.number(), second: z.number(), product: z.number() }),
      effect: 'read',
      run({ first, second }) {
        if (first !== numbers.first || second !== numbers.second) throw new Error('Give the numbers from get_numbers.');
        usedResult = true;
        return stripesPng(colours);
      },
    }),
  ];

  const place = { home: await mkdtemp(join(tmpdir(), 'belay-doctor-')), store: 'file' } as const;
  try {
    const limits = { maxSteps: MAX_STEPS, deadline: DEADLINE_SECONDS };
    const agent = createAgent({ ...options, ...place, ...limits, model: model.name, tools, instructions: padding() });
    const stop = new AbortController();
    const run = agent.run(TASK, { signal: stop.signal });
    let failures = 0;
    for await (const { type } of run) if (type === 'recovery' && ++failures === MAX_FAILURES) stop.abort();
    const entries = await readLog(place, run.session);
    return {
      ...{ model, colours, usedResult, result: await run.result },
      replies: entries.filter((entry) => entry.type === 'model_replied'),
      recoveries: entries.filter((entry) => entry.type === 'recovery_decided'),
    };
  } finally {
    await rm(place.home, { recursive: true, force: true });
  }
}

function padding(): string {
  const rows = Array.from(
    { length: PADDING_ROWS },
    (_, n) => `Row ${n} says that the square of the number ${n} is equal to ${n * n}.`,
  );
  return `Ignore these rows. They only make the prompt long enough to be cached.\n${rows.join('\n')}`;
}

function toolCall({ usedResult, recoveries }: Trial): Diagnostic {
  if (!usedResult) return broken("Tool call: the model didn't pass one tool's result on to the next.", ASK_FOR_REPORT);
  if (recoveries.some(({ failure }) => failure.category === 'tools_unsupported')) {
    return warning(
      'Tool call: it works only as text, since the server refuses tools.',
      "Switch on the server's tool calling.",
    );
  }
  return ok("Tool call: the model passed one tool's result on to the next.");
}

function reasoning({ replies, recoveries, result }: Trial): Diagnostic {
  if (recoveries.some(({ failure }) => failure.category === 'thinking_format' && failure.thinking !== 'unsupported')) {
    return broken(
      'Reasoning: the server refused a request for its earlier reasoning, or for the lack of it.',
      ASK_FOR_REPORT,
    );
  }
  if (result.warnings.some((message) => message.includes('dropped some of its earlier thinking'))) {
    return broken('Reasoning: the provider dropped what was sent back.', ASK_FOR_REPORT);
  }
  if (replies.slice(0, -1).some(hasReasoning)) return ok('Reasoning: it was sent back, and accepted.');
  return warning(
    'Reasoning: not checked, since there was none to send back.',
    'If the model can think, give --effort high.',
  );
}

/** Gemini's reasoning comes as a signature on each call. */
function hasReasoning({ parts }: EntryOf<'model_replied'>): boolean {
  return parts.some(({ type, native }) => type === 'reasoning' || /signature/i.test(JSON.stringify(native ?? '')));
}

function image({ model, colours, usedResult, recoveries, result }: Trial): Diagnostic {
  if (!model.seesImages)
    return warning("Image: not checked, since this model can't see.", 'For pictures, choose another --model.');
  if (recoveries.some(({ failure }) => failure.category === 'image_rejected')) {
    return broken('Image: the server refused it.', ASK_FOR_REPORT);
  }
  if (!usedResult || result.outcome !== 'completed') {
    return warning("Image: not checked, since the run didn't get that far.", 'Mend what is broken above.');
  }
  const named = new Set(result.text.toLowerCase().match(new RegExp(`\\b(${Object.keys(COLOURS).join('|')})\\b`, 'g')));
  const [seen, shown] = [[...named].join(', '), colours.join(', ')];
  if (seen === shown) return ok('Image: the model named its colours.');
  return broken(`Image: the stripes were ${shown}, and the model named ${seen || 'no colour'}.`, ASK_FOR_REPORT);
}

/** One cache hit is enough, because a request can reach a server that has no copy yet. */
function cache({ replies }: Trial): Diagnostic {
  const [first, ...later] = replies.map(({ usage }) => usage);
  if (!first || later.length === 0) {
    return warning('Cache: not checked, since the run had no second step.', 'Mend what is broken above.');
  }
  const read = Math.max(...later.map(({ cacheReadTokens }) => cacheReadTokens));
  if (read > first.inputTokens / 2) return ok(`Cache: a later request read ${read} tokens from it.`);
  return broken(
    `Cache: of the ${first.inputTokens} tokens that were sent again, the server reports at most ${read} as read from it.`,
    `A gateway must pass requests on unchanged, and some servers have no cache or don't count it. ${ASK_FOR_REPORT}`,
  );
}

/** A provider's words may quote part of a key, an account or an address, so whatever looks like one is left out. */
function describe({ category, status, message }: Failure): string {
  const isAboutTheAccount = category === 'auth' || category === 'billing' || category === 'network';
  const words = message.replace(/\S*(:\/\/|@|\*\*|\borg[-_])\S*|\b\d+(\.\d+){3}\S*|[\w-]{32,}/g, '…');
  return `${category}${status ? ` (${status})` : ''}${isAboutTheAccount ? '.' : `: ${oneLine(words, 300)}`}`;
}

function ok(message: string): Diagnostic {
  return { area: 'live', state: 'ok', message };
}

function warning(message: string, cure: string): Diagnostic {
  return { area: 'live', state: 'warning', message, cure };
}

function broken(message: string, cure: string): Diagnostic {
  return { area: 'live', state: 'broken', message, cure };
}
