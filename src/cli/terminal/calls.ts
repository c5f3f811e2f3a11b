// Describes a tool call to the user who must approve it.

import type { PendingCall } from '../../core/outcome.ts';
import { isRecord } from '../../util/json.ts';
import { diffLines, indent, line, paintDiffLine } from './format.ts';
import { escapeControls } from './sanitize.ts';
import type { Style } from './style.ts';

/** The rows that show a pending call, and the question to ask below them. */
export function describeApproval(
  call: PendingCall & { inDoubt: boolean },
  style: Style,
): { about: string[]; question: string } {
  const who = call.agent ? `The subagent ${line(call.agent)}` : 'The agent';
  const about = [style.bold(`${who} asks to use ${line(call.tool)}:`), ...describeCall(call, style)];
  if (!call.inDoubt) return { about, question: 'Allow it?' };
  const doubt = style.yellow('The same call was interrupted before, and may have had its effect already.');
  return { about: [...about, doubt], question: 'Run it again?' };
}

/** Shows a call in full. Nothing is cut, as the end of a command matters as much as its start. */
export function describeCall({ tool, args, summary, preview }: PendingCall, style: Style): string[] {
  if (tool === 'shell' && isRecord(args) && typeof args.command === 'string') {
    const { command, timeout_seconds: _, ...rest } = args;
    const how = Object.keys(rest).length > 0 ? indent(escapeControls(JSON.stringify(rest)), '    ') : [];
    return [...indent(escapeControls(command), '  $ '), ...how];
  }
  const heading = indent(escapeControls(summary), '  ');
  if (preview === undefined)
    return [...heading, ...indent(escapeControls(JSON.stringify(args ?? {})), '  ').map(style.dim)];
  const isDiff = /^@@ /m.test(preview);
  return [...heading, ...diffLines(preview).map((row) => `  ${isDiff ? paintDiffLine(row, style) : row}`)];
}
