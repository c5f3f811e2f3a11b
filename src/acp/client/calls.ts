// The agent's own tool calls, under the names of Belay's tools, so that the same allow rules and views apply to them.

import { relative, resolve } from 'node:path';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import * as z from 'zod';
import { ToolError } from '../../core/errors.ts';
import type { OutsideCall } from '../../core/ports/outside-agent.ts';
import type { Assessment, Tool } from '../../core/ports/tool.ts';
import { expandHome, isWithin, realPathOf } from '../../system/paths.ts';
import { isRecord, type Json, type JsonObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';

/** Agents differ in what they fill in, so a field that can't be read counts as absent. */
export const lenient = <Schema extends z.ZodType>(schema: Schema) => schema.nullish().catch(undefined);

const text = lenient(z.string());

export const toolCallSchema = z.object({
  toolCallId: z.string(),
  title: text,
  kind: text,
  status: text,
  rawInput: z.unknown().optional(),
  rawOutput: z.unknown().optional(),
  locations: lenient(z.array(z.object({ path: z.string() }))),
  content: lenient(
    z.array(z.object({ content: lenient(z.object({ text })), path: text, oldText: text, newText: text })),
  ),
});

export type ToolCall = z.infer<typeof toolCallSchema>;

const TOOL_OF_KIND = new Map([
  ['execute', 'shell'],
  ['edit', 'edit'],
  ['delete', 'delete'],
  ['move', 'move'],
  ['read', 'read'],
  ['search', 'grep'],
  ['fetch', 'fetch'],
]);
const OTHER = 'other';
const FILE_TOOLS = ['edit', 'delete', 'move', 'read'];
const READING = ['read', 'grep', 'fetch'];
/** Arguments that explain or number a call, and don't change what it does. */
const WORDING =
  /^(description|explanation|instruction|justification|reason|timeout(_?ms)?|((tool_?)?(call|use)|turn|item)_?id)$/i;
/** Arguments that say by themselves what a command, a search or a fetch is about. */
const SUBJECTS = ['command', 'pattern', 'query', 'url'];
const PATH_ARGUMENT = /(path|file|filename)s?$|^(source|destination)$/i;
const DIFF_TIMEOUT_MS = 200;

/** An update holds only the fields that have changed. */
export function withUpdate(call: ToolCall | undefined, update: ToolCall): ToolCall {
  const isGiven = (value: unknown): boolean => value != null && !(isRecord(value) && Object.keys(value).length === 0);
  return { ...call, ...Object.fromEntries(Object.entries(update).filter(([, value]) => isGiven(value))) } as ToolCall;
}

/**
 * An approval covers exactly the `args`. So they hold all that the agent has said of what the call would do, and
 * nothing that it would word anew if it asked again after a pause.
 */
export function toOutsideCall(call: ToolCall, dir: string, isAsked = false): OutsideCall {
  const { toolCallId: key, kind, rawInput } = call;
  const ofKind = TOOL_OF_KIND.get(kind ?? '') ?? OTHER;
  const given = (isRecord(rawInput) ? rawInput : rawInput === undefined ? {} : { input: rawInput }) as JsonObject;
  // A tool of unknown kind may have a real argument named `description`.
  const input = Object.fromEntries(Object.entries(given).filter(([name]) => ofKind === OTHER || !WORDING.test(name)));
  if (ofKind === 'shell' && typeof input.command === 'string') {
    return { key, tool: ofKind, args: input, summary: input.command };
  }
  const isOnFiles = FILE_TOOLS.includes(ofKind);
  const paths = pathsOf(call, isOnFiles || ofKind === 'grep' ? input : {}, dir);
  // A rule for one of Belay's file tools holds only in the workspace, and mustn't approve more here.
  const isInside = paths.every((path) => isWithin(dir, realPathOf(resolve(dir, expandHome(path)))));
  const mayBeAnywhere = isAsked && isOnFiles && paths.length === 0;
  const tool = (isInside && !mayBeAnywhere) || ofKind === 'shell' ? ofKind : OTHER;
  const title = call.title || paths.join(', ') || tool;
  const diff = diffOf(call);
  const needsNoTitle = isOnFiles
    ? paths.length > 0 &&
      (ofKind !== 'edit' || diff !== '' || Object.keys(input).some((name) => !PATH_ARGUMENT.test(name)))
    : ofKind !== OTHER && SUBJECTS.some((name) => name in input);
  const details = isAsked && !needsNoTitle && shownText(call);
  const args = {
    ...(!needsNoTitle && { title }),
    ...(details && { details }),
    ...(paths.length > 0 && { paths }),
    input,
    ...(diff && { diff }),
  };
  const shown = paths.map((path) => (isInside ? relative(dir, resolve(dir, path)) : path));
  return { key, tool, args, summary: oneLine((FILE_TOOLS.includes(tool) && shown.join(', ')) || title, 300) };
}

/** Some agents name a file only in their own arguments. */
function pathsOf({ locations, content }: ToolCall, input: JsonObject, dir: string): string[] {
  const declared = [...(locations ?? []), ...(content ?? [])].flatMap(({ path }) => path ?? []);
  const named = Object.entries(input).flatMap(([name, value]) => (PATH_ARGUMENT.test(name) ? value : []));
  const paths = [...named, ...declared].filter((path) => typeof path === 'string');
  return [...new Map(paths.map((path) => [resolve(dir, path), path])).values()];
}

const shownText = ({ content }: ToolCall): string =>
  (content ?? []).flatMap((item) => item.content?.text ?? []).join('\n');

export function resultOf(call: ToolCall): { status: 'ok' | 'error'; text: string; diff?: string } {
  const { status, rawOutput } = call;
  const raw = typeof rawOutput === 'string' ? rawOutput : (JSON.stringify(rawOutput) ?? '');
  return {
    status: status === 'failed' ? 'error' : 'ok',
    text: shownText(call) || raw,
    diff: diffOf(call) || undefined,
  };
}

function diffOf({ content }: ToolCall): string {
  const options = { timeout: DIFF_TIMEOUT_MS, context: 3, headerOptions: FILE_HEADERS_ONLY };
  return (content ?? [])
    .map(({ path, oldText, newText }) =>
      path && newText != null ? createTwoFilesPatch(path, path, oldText ?? '', newText, '', '', options) : '',
    )
    .join('');
}

function previewOf(input: Json | undefined): string | undefined {
  return isRecord(input) && Object.keys(input).length > 0 ? JSON.stringify(input, null, 2) : undefined;
}

/** Splits a command line into its simple commands, as rules such as `shell:npm test*` are matched. */
export type AnalyseCommand = (line: string) => Promise<Pick<Assessment, 'subjects'>>;

/** One tool for each kind of call. Only the agent can run them: Belay assesses the calls that it is asked about. */
export function toolsOfAgent(dir: string, analyse: AnalyseCommand): Tool<JsonObject>[] {
  async function assessCommand({ command, ...rest }: JsonObject & { command: string }) {
    const { subjects } = await analyse(command);
    // A rule for a command says nothing of another folder, or of variables that the agent would set for it.
    const isPlain = Object.entries(rest).every(([name, value]) =>
      /^(cwd|workdir|dir_?path|directory)$/i.test(name) ? resolve(dir, String(value ?? '')) === dir : name !== 'env',
    );
    return { summary: command, subjects: isPlain ? subjects : undefined };
  }

  return [...TOOL_OF_KIND.values(), OTHER].map((name) => ({
    name,
    description: "One kind of the agent's own calls.",
    parameters: { type: 'object' },
    readOnly: READING.includes(name),
    modelSettlesDoubt: true,
    // Without it, "always" would save a rule for the whole tool, which holds for Belay's own tool of that name too.
    checkPattern: () => (name === 'shell' ? undefined : "Of the agent's tools, only shell takes a pattern"),
    parse: async (args: Json) => (isRecord(args) ? args : {}),
    async assess(args) {
      const { command, title, details, paths, input, diff } = args;
      const about =
        name === 'shell' && typeof command === 'string'
          ? await assessCommand({ ...args, command })
          : {
              summary: [...new Set([title ?? [], paths ?? []].flat())].join('\n') || JSON.stringify(input),
              preview: [details, diff ?? previewOf(input)].filter(Boolean).join('\n\n') || undefined,
            };
      return { effect: READING.includes(name) ? 'read' : 'once', needsApproval: true, ...about };
    },
    async run() {
      throw new ToolError('Only the agent can run its own calls.');
    },
  }));
}
