// The prompts of MCP servers, as slash commands: `/SERVER:PROMPT`.

import { BelayError } from '../../core/errors.ts';
import { isRecord } from '../../util/json.ts';
import { neutralizeTags } from '../../util/prompt-tags.ts';
import { oneLine } from '../../util/text.ts';
import { type SlashCommand, splitArguments } from '../commands.ts';
import type { McpEnvironment } from './address.ts';
import type { McpServer } from './config.ts';
import { type ManagedServer, type McpRequest, startServers } from './managed-server.ts';
import { commandPartOf } from './names.ts';
import { mcpOutput } from './output.ts';

type Entry = readonly [string, McpServer];

interface Parameter {
  name: string;
  required?: unknown;
}

const isNamed = (value: unknown): value is Record<string, unknown> & Parameter =>
  isRecord(value) && typeof value.name === 'string';

/**
 * Starts the server to list its prompts. Each command starts it again when it is called, except for the `call` that is
 * about to be made, whose text is fetched along with the list.
 */
export function listPrompts(
  entry: Entry,
  environment: McpEnvironment,
  call?: { name: string; args: string },
): Promise<SlashCommand[]> {
  return withServer(entry, environment, async (server) => {
    const { prompts } = await resultOf(server, async (connection, signal) => ({
      prompts: await connection.listPrompts(signal),
    }));
    const commands: SlashCommand[] = [];
    for (const prompt of (prompts as unknown[]).filter(isNamed)) {
      const name = `${commandPartOf(server.name)}:${commandPartOf(prompt.name)}`;
      const parameters = [prompt.arguments].flat().filter(isNamed);
      const argumentHint = oneLine(
        parameters.map((each) => (each.required ? `<${each.name}>` : `[${each.name}]`)).join(' '),
      );
      async function expandOn(started: ManagedServer, typed: string): Promise<string> {
        const { args, rest } = assignArguments(typed, parameters);
        const missing = parameters.find((each) => each.required && !Object.hasOwn(args, each.name));
        if (missing)
          throw new BelayError('usage', `/${name} needs ${oneLine(missing.name)}. Write: /${name} ${argumentHint}`);
        const text = await getPrompt(started, prompt.name, args);
        return rest ? `${text}\n\n${rest}` : text;
      }
      const fetched = name === call?.name ? [await expandOn(server, call.args)] : [];
      commands.push({
        name,
        description: oneLine(server.redactor.redact(String(prompt.description ?? prompt.title ?? '')), 300),
        argumentHint,
        expand: async (typed) =>
          (typed === call?.args && fetched.pop()) ||
          withServer(entry, environment, (started) => expandOn(started, typed)),
      });
    }
    return commands;
  });
}

async function withServer<T>(
  entry: Entry,
  environment: McpEnvironment,
  work: (server: ManagedServer) => Promise<T>,
): Promise<T> {
  const problems: string[] = [];
  const [server] = await startServers([entry], { ...environment, warn: (problem) => void problems.push(problem) });
  if (!server) throw new BelayError('refused', problems.join('\n'));
  return work(server).finally(() => server.close());
}

async function resultOf(server: ManagedServer, request: McpRequest): Promise<Record<string, unknown>> {
  const answer = await server.call(request, new AbortController().signal);
  if ('result' in answer) return answer.result;
  throw new BelayError('refused', answer.diagnosis);
}

/** Words fill the parameters in order, unless written as `name=value`. The last parameter takes all that are left. */
function assignArguments(typed: string, parameters: Parameter[]): { args: Record<string, string>; rest: string } {
  const args = new Map<string, string>();
  let rest = typed
    .replace(/(?<!\S)([^\s=]+)=("[^"]*"|'[^']*'|\S*)/g, (whole, name: string, value: string) => {
      if (!parameters.some((each) => each.name === name)) return whole;
      args.set(name, splitArguments(value)[0]?.value ?? '');
      return '';
    })
    .trim();
  const open = parameters.filter(({ name }) => !args.has(name));
  for (const { name } of open) {
    const [first, second] = splitArguments(rest);
    if (!first) break;
    const takesAll = second && name === open.at(-1)?.name;
    args.set(name, takesAll ? rest : first.value);
    rest = second && !takesAll ? rest.slice(second.index) : '';
  }
  return { args: Object.fromEntries(args), rest };
}

/** A task is one text, so a prompt's messages are joined. */
async function getPrompt(server: ManagedServer, name: string, args: Record<string, string>): Promise<string> {
  const { messages } = await resultOf(server, (connection, signal) =>
    connection.request('prompts/get', { name, arguments: args }, signal),
  );
  const parts = [messages]
    .flat()
    .filter(isRecord)
    .map(({ role, content }) => {
      const { text } = mcpOutput({ content }, server.redactor, 'a task holds only text');
      return role === 'assistant' ? `Assistant: ${text}` : text;
    });
  const text = parts.join('\n\n').trim();
  if (!text) throw new BelayError('refused', `The MCP server "${server.name}" gave an empty prompt.`);
  return neutralizeTags(text);
}
