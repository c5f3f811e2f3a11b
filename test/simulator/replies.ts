// The simulated model's replies. It calls tools at random, and repeats a call only where Belay must prevent a second
// effect: after an interruption, or with the same business key.

import type { Message, ReplyPart } from '../../src/core/messages.ts';
import type { ModelRequest } from '../../src/core/ports/model.ts';
import type { JsonObject } from '../../src/util/json.ts';
import { BROKEN } from './target.ts';
import { KEYED, ONCE } from './tools.ts';
import type { Universe } from './universe.ts';

type ToolCall = { tool: string; args: JsonObject };

const ORDERS = 3;
const AGENTS = ['ant', 'bee', 'cat'];
/** How much more often than the others a tool is called. */
const WEIGHTS: Record<string, number> = {
  ...{ tool_batch: 0, look: 3, write: 4, mail: 2, pay: 2, ship: 3, refund: 2 },
  ...{ agent: 9, agent_send: 9, agent_stop: 5 },
};

export function replyTo(universe: Universe, request: ModelRequest): ReplyPart[] {
  const { random, scenario } = universe;
  const isSubagent = request.system.includes('You are the subagent');
  if (universe.steps >= scenario.steps || random.chance(isSubagent ? 0.25 : 0.08)) {
    return [{ type: 'text', text: `This is ${universe.name('answer')}.` }];
  }
  universe.steps++;
  const offered = request.tools.map(({ name }) => name);
  const menu = [...offered, 'lookup'].flatMap((tool): string[] => Array(WEIGHTS[tool] ?? 1).fill(tool));
  const toolCalls = [
    ...interruptedIn(request.messages).filter(() => random.chance(0.7)),
    ...Array.from({ length: random.between(1, 3) }, () => randomCall(universe, random.pick(menu))),
  ];
  const isBatch = offered.includes('tool_batch') && random.chance(0.3);
  return (isBatch ? [{ tool: 'tool_batch', args: { calls: toolCalls } }] : toolCalls).map(({ tool, args }) => ({
    type: 'call',
    name: tool,
    json: JSON.stringify(args),
    providerId: 'call_0',
  }));
}

function randomCall(universe: Universe, tool: string): ToolCall {
  const { random } = universe;
  const target = random.pick([...AGENTS, 'parent']);
  const argsOf: Record<string, JsonObject> = {
    agent: { name: random.pick(AGENTS), prompt: universe.name('prompt') },
    agent_send: { target, message: universe.name('message') },
    agent_stop: { target },
    agent_status: { target },
    agent_list: {},
    ask_user: { question: universe.name('question') },
    tool_search: { query: 'lookup' },
    wait: { seconds: random.between(1, 3) },
    write: { item: universe.name('file'), content: random.chance(0.3) ? BROKEN : 'sound' },
  };
  const item = KEYED.includes(tool) ? `${tool}-order-${random.between(1, ORDERS)}` : universe.name(tool);
  return { tool, args: argsOf[tool] ?? { item } };
}

/** The `once` calls of the latest step whose effect is unknown. */
function interruptedIn(messages: readonly Message[]): ToolCall[] {
  const at = messages.findLastIndex((message) => message.role === 'results');
  const [reply, answers] = [messages[at - 1], messages[at]];
  if (reply?.role !== 'assistant' || answers?.role !== 'results') return [];
  return reply.parts
    .filter((part) => part.type === 'call')
    .flatMap(({ name, json }, n): ToolCall[] => {
      const text = answers.results[n]?.text ?? '';
      const args = JSON.parse(json);
      if (name !== 'tool_batch') return text.includes('its effect is unknown') ? [{ tool: name, args }] : [];
      return (args.calls ?? []).filter(({ tool }: ToolCall, place: number) =>
        text.includes(`[${place + 1}] ${tool} (interrupted)`),
      );
    })
    .filter(({ tool }) => ONCE.includes(tool));
}
