// What the input of a 50-step run costs under each provider's published cache rules. npx tsx bench/cache-cost.ts
//
// No provider is called. Belay's requests go to a loopback server, which prices them, and so do those of a bare loop
// with the same prompt, tools, calls and results. A token is four characters of JSON.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createAgent, workspace } from '../src/index.ts';
import { lookUpModel } from '../src/models/catalogue.ts';
import { framesOf } from '../test/support/provider-replies.ts';
import { receive } from '../test/support/provider-requests.ts';
import { folderOf, read, scratch } from './library-rig.ts';

// biome-ignore lint/suspicious/noExplicitAny: request bodies of three protocols
type Loose = any;
type Protocol = 'messages' | 'responses' | 'chat';
/** A piece of a prompt, and whether it carries a cache mark. */
type Block = { json: string; isMarked: boolean };

const STEPS = 50;
const TASK = 'Read the files.';
const MOST_EXTRA = 0.05;
const MARK = { cache_control: { type: 'ephemeral' } };
/** Gemini refuses a call without a signature, so any loop sends one. The server gives none, hence Google's stand-in. */
const SIGNATURE = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } };

/** Where a provider stores a prefix, and where it looks for one. Both are counts of blocks. */
interface CacheRule {
  writes(blocks: Block[]): number[];
  reaches(blocks: Block[], length: number): boolean;
}

const marksIn = (blocks: Block[]) => blocks.flatMap(({ isMarked }, at) => (isMarked ? at + 1 : []));
const RULES = {
  claude: {
    writes: marksIn,
    reaches: (blocks, length) => marksIn(blocks).some((mark) => length <= mark && length > mark - 20),
  },
  gpt: { writes: (blocks) => [...marksIn(blocks), blocks.length], reaches: () => true },
  // It stores the end of the output too, which would save the same few tokens for every loop.
  deepseek: { writes: (blocks) => [blocks.length], reaches: () => true },
  gemini: { writes: (blocks) => blocks.map((_, at) => at + 1), reaches: () => true },
} satisfies Record<string, CacheRule>;

const MODELS: [model: string, protocol: Protocol, path: string, rule: CacheRule][] = [
  ['anthropic/claude-sonnet-5-6', 'messages', '', RULES.claude],
  ['anthropic/claude-haiku-4-5', 'messages', '', RULES.claude],
  ['openrouter/~anthropic/claude-sonnet-latest', 'chat', '/v1', RULES.claude],
  ['openai/gpt-6.2-sol', 'responses', '/v1/responses', RULES.gpt],
  ['deepseek/deepseek-flash', 'chat', '/v1', RULES.deepseek],
  ['gemini/gemini-flash-latest', 'chat', '/v1', RULES.gemini],
];

function blocksOf({ tools, system = [], messages, input }: Loose): Block[] {
  const split = ({ content, ...rest }: Loose) =>
    Array.isArray(content) ? content.map((block) => ({ ...rest, block })) : { ...rest, content };
  return [...tools, ...system, ...(messages ?? input).flatMap(split)].map((block) => {
    const json = JSON.stringify(block, (key, value) =>
      /^(cache_control|prompt_cache_breakpoint)$/.test(key) ? undefined : value,
    );
    return { json, isMarked: json !== JSON.stringify(block) };
  });
}

function dollarsFor(bodies: Loose[], model: string, rule: CacheRule): number {
  const {
    input,
    cacheRead = input,
    cacheWrite = input,
  } = lookUpModel(model).price ?? assert.fail(`${model} has no price`);
  const stored = new Set<string>();
  let dollars = 0;
  for (const blocks of bodies.map(blocksOf)) {
    const prefixes = [''];
    for (const { json } of blocks) prefixes.push(prefixes.at(-1) + json);
    const tokens = (length: number) => (prefixes[length]?.length ?? 0) / 4;
    const found = Math.max(
      0,
      prefixes.findLastIndex((prefix, length) => stored.has(prefix) && rule.reaches(blocks, length)),
    );
    const written = Math.max(found, ...rule.writes(blocks));
    for (const length of rule.writes(blocks)) stored.add(prefixes[length] ?? '');
    const [hit, write, whole] = [tokens(found), tokens(written), tokens(blocks.length)];
    dollars += (hit * cacheRead + (write - hit) * cacheWrite + (whole - write) * input) / 1e6;
  }
  return dollars;
}

/** Every tenth step repeats the one before, which is news for a status block. */
const callAt = (step: number) => ({ ...read(step % 10 === 9 ? step - 1 : step).calls[0], id: `call_${step}` });

function responsesFrames(step: number): object[] {
  const { tool, args, id } = callAt(step);
  const isCall = step < STEPS - 1;
  const item = isCall
    ? {
        type: 'function_call',
        id: `fc_${step}`,
        call_id: id,
        name: tool,
        arguments: JSON.stringify(args),
        status: 'completed',
      }
    : { type: 'message', id: 'msg', role: 'assistant', content: [] };
  return [
    { type: 'response.output_item.added', output_index: 0, item },
    ...(isCall ? [] : [{ type: 'response.output_text.delta', item_id: item.id, output_index: 0, delta: 'Done.' }]),
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { usage: { input_tokens: 1, output_tokens: 1 } } },
  ];
}

async function runBelay(model: string, path: string): Promise<{ bodies: Loose[]; results: string[] }> {
  const bodies: Loose[] = [];
  const server = createServer(async (incoming, response) => {
    const step = bodies.length;
    const request = receive(incoming, await text(incoming), step, once(response, 'close'));
    bodies.push(request.body);
    const answer = step < STEPS - 1 ? { calls: [callAt(step)] } : { text: 'Done.' };
    const frames =
      request.wire === 'responses' ? responsesFrames(step) : Object.values(framesOf(answer, request)).flat();
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(
      frames.map((frame) => (typeof frame === 'string' ? frame : `data: ${JSON.stringify(frame)}\n\n`)).join(''),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`;
  const run = createAgent({ model, baseUrl, target: workspace({ dir }), home: join(scratch, 'home') }).run(TASK);
  const results: string[] = [];
  for await (const event of run) if (event.type === 'tool_end') results.push(event.text);
  server.close().closeAllConnections();
  assert.deepEqual([(await run.result).outcome, bodies.length], ['completed', STEPS]);
  return { bodies, results };
}

/** The requests of a loop that only appends. With `note`, each ends with a message that the next leaves out. */
function bareLoop(first: Loose, results: string[], protocol: Protocol, rule: CacheRule, note?: string): Loose[] {
  const isMarked = rule === RULES.claude;
  const signature = rule === RULES.gemini ? SIGNATURE : {};
  const said = (text: string, type = 'text') => (isMarked || protocol === 'responses' ? [{ type, text }] : text);
  const user = (text: string) => ({
    role: 'user',
    content: said(text, protocol === 'responses' ? 'input_text' : 'text'),
  });
  const stepOf = (output: string, step: number): Loose[] => {
    const { tool: name, args, id } = callAt(step);
    const call = { name, arguments: JSON.stringify(args) };
    return {
      messages: [
        { role: 'assistant', content: [{ type: 'tool_use', id, name, input: args }] },
        { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: said(output) }] },
      ],
      responses: [
        { type: 'function_call', call_id: id, ...call },
        { type: 'function_call_output', call_id: id, output },
      ],
      chat: [
        { role: 'assistant', content: '', tool_calls: [{ id, type: 'function', function: call, ...signature }] },
        { role: 'tool', tool_call_id: id, content: said(output) },
      ],
    }[protocol];
  };
  const opening = protocol === 'messages' ? [] : (first.messages ?? first.input).slice(0, 1);
  return Array.from({ length: STEPS }, (_, step) => {
    const messages = [...opening, user(TASK), ...results.slice(0, step).flatMap(stepOf)];
    if (isMarked) Object.assign(messages.at(-1).content.at(-1), MARK);
    return {
      tools: first.tools,
      system: first.system,
      messages: note ? [...messages, user(`${note} ${step}`)] : messages,
    };
  });
}

const dir = folderOf(STEPS);
console.log('| Model | Bare loop | Belay | Extra | With a status that vanishes |\n|---|--:|--:|--:|--:|');
for (const [model, protocol, path, rule] of MODELS) {
  const { bodies, results } = await runBelay(model, path);
  const bareWith = (note?: string) => dollarsFor(bareLoop(bodies[0], results, protocol, rule, note), model, rule);
  const [bare, belay, vanishing] = [bareWith(), dollarsFor(bodies, model, rule), bareWith('Step')];
  const extra = belay / bare - 1;
  const cells = [
    `\`${model}\``,
    `$${bare.toFixed(4)}`,
    `$${belay.toFixed(4)}`,
    `${(extra * 100).toFixed(1)}%`,
    `$${vanishing.toFixed(4)}`,
  ];
  console.log(`| ${cells.join(' | ')} |`);
  if (extra > MOST_EXTRA) process.exitCode = 1;
}
