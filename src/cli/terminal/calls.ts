// Describes a tool call to the user who must approve it.

import type { PendingCall, ProjectRules } from '../../core/outcome.ts';
import { isRecord } from '../../util/json.ts';
import { escapeControls } from '../../util/text.ts';
import { diffLines, indent, line, paintDiffLine } from './format.ts';
import type { Style } from './style.ts';

/** Longer than a person takes to notice that the screen has changed. Keys that come sooner answer no question. */
export const REACTION_MS = 500;

const IN_DOUBT = 'The same call was interrupted before, and may have had its effect already.';

/** The rows that show a pending call, and the question to ask below them. */
export function describeApproval(
  call: PendingCall & { inDoubt: boolean },
  style: Style,
): { about: string[]; question: string } {
  const who = call.agent ? `The subagent ${line(call.agent)}` : 'The agent';
  const about = [style.bold(`${who} asks to use ${line(call.tool)}:`), ...describeCall(call, style)];
  if (call.repeatsInterrupted) return { about, question: 'Run it again?' };
  if (!call.inDoubt) return { about, question: 'Allow it?' };
  return { about: [...about, `  ${style.yellow(IN_DOUBT)}`], question: 'Run it again?' };
}

/** Shows a call in full. Nothing is cut, as the end of a command matters as much as its start. */
export function describeCall(call: PendingCall, style: Style): string[] {
  const { leavesSandbox, hosts, tool } = call;
  const beyond = [
    ...(call.repeatsInterrupted ? [IN_DOUBT] : []),
    ...(leavesSandbox ? ['It would run outside the sandbox, with all your rights.'] : []),
    ...(hosts && tool === 'shell'
      ? [`It would run in the sandbox, and reach ${escapeControls(hosts.join(', '))}.`]
      : []),
  ];
  return [...describeContent(call, style), ...beyond.map((row) => `  ${style.yellow(row)}`)];
}

/** The rule that the answer "always" would save. Undefined where that answer isn't offered. */
export function describeAlways({ always, inDoubt }: PendingCall & { inDoubt: boolean }): string | undefined {
  return always && !inDoubt ? describeProjectRules(always) : undefined;
}

export function describeProjectRules({ allow = [], allowHost = [] }: ProjectRules): string {
  const rules = [...allow.map((rule) => `the rule "${rule}"`), ...allowHost.map((host) => `the host ${host}`)];
  return escapeControls(rules.join(', '));
}

function describeContent({ tool, args, summary, preview }: PendingCall, style: Style): string[] {
  if (tool === 'shell' && isRecord(args) && typeof args.command === 'string') {
    const { command, timeout_seconds: _, outside: _outside, hosts: _hosts, ...rest } = args;
    const how = Object.keys(rest).length > 0 ? indent(escapeControls(JSON.stringify(rest)), '    ') : [];
    return [...indent(escapeControls(command), '  $ '), ...how];
  }
  const heading = indent(escapeControls(summary), '  ');
  if (preview === undefined) {
    const json = JSON.stringify(args ?? {});
    return json === summary ? heading : [...heading, ...indent(escapeControls(json), '  ').map(style.dim)];
  }
  const isDiff = /^@@ /m.test(preview);
  return [...heading, ...diffLines(preview).map((row) => `  ${isDiff ? paintDiffLine(row, style) : row}`)];
}
