// Describes Belay's tool calls in ACP's terms: a kind, a title, the file that they touch, and a diff.

import { resolve } from 'node:path';
import type { ToolCall, ToolCallContent, ToolKind } from '@agentclientprotocol/sdk';
import { parsePatch, type StructuredPatch } from 'diff';
import { escapeControls, oneLine } from '../../util/text.ts';
import { codeContent } from './markdown.ts';

const KINDS = new Map<string, ToolKind>([
  ['read', 'read'],
  ['glob', 'search'],
  ['grep', 'search'],
  ['edit', 'edit'],
  ['write', 'edit'],
  ['move', 'move'],
  ['delete', 'delete'],
  ['shell', 'execute'],
  ['process', 'execute'],
  ['git', 'execute'],
  ['fetch', 'fetch'],
]);

/** The tools whose summary is the path that they work on. */
export const FILE_TOOLS = ['read', 'edit', 'write', 'delete'];

const TITLE_CHARS = 200;

interface NamedCall {
  id: string;
  tool: string;
  summary: string;
  agent?: string;
}

/** Each agent numbers its own calls, so a subagent's get its path. Approvals use the same form. */
export function toolCallId({ id, agent }: Pick<NamedCall, 'id' | 'agent'>): string {
  return agent ? `${agent}/${id}` : id;
}

export function titleOf(title: string, agent?: string): string {
  return oneLine(escapeControls(agent ? `[${agent}] ${title}` : title), TITLE_CHARS);
}

/**
 * The absolute path of the call's file. Undefined for a subagent, whose paths may start from a folder of its own, and
 * for a call with bad arguments, whose summary is those arguments.
 */
function fileOf({ tool, summary, agent }: NamedCall, dir: string): string | undefined {
  return FILE_TOOLS.includes(tool) && !agent && !summary.startsWith('{"') ? resolve(dir, summary) : undefined;
}

export function describeCall(call: NamedCall, dir: string): Omit<ToolCall, 'toolCallId'> {
  const { tool, summary, agent } = call;
  const path = fileOf(call, dir);
  return {
    title: titleOf(tool === 'shell' ? summary : `${tool} ${summary}`, agent),
    name: tool,
    kind: KINDS.get(tool) ?? 'other',
    ...(path && { locations: [{ path }] }),
  };
}

/**
 * A call's unified diff as ACP's pairs of old and new text, one for each hunk. Whole files are not sent, since only the
 * diff has had its secrets redacted. A diff that can't be split like this is shown as it is.
 */
export function describeDiff(call: NamedCall, diff: string, dir: string): Pick<ToolCall, 'content' | 'locations'> {
  const path = fileOf(call, dir);
  const patch = tryParsePatch(diff);
  const [first] = patch?.hunks ?? [];
  if (!path || !patch || !first) return { content: codeContent(diff, 'diff') };
  const isNew = patch.oldFileName === '/dev/null';
  const content = patch.hunks.map(
    ({ lines }): ToolCallContent => ({
      type: 'diff',
      path,
      oldText: isNew ? null : sideOf(lines, '-'),
      newText: sideOf(lines, '+'),
    }),
  );
  const line = first.newStart + first.lines.findIndex((row) => !row.startsWith(' '));
  return { content, locations: [{ path, line }] };
}

/** Undefined for a diff whose middle was cut out for its length. */
function tryParsePatch(diff: string): StructuredPatch | undefined {
  try {
    return parsePatch(diff)[0];
  } catch {
    return undefined;
  }
}

function sideOf(lines: readonly string[], sign: '-' | '+'): string {
  const endsFile = (at: number): boolean => lines[at + 1]?.startsWith('\\') === true;
  return lines
    .map((row, at) => (row[0] === ' ' || row[0] === sign ? row.slice(1) + (endsFile(at) ? '' : '\n') : ''))
    .join('');
}
