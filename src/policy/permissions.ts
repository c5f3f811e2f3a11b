// Allow and deny rules: which calls they cover, and whether they can cover any.

import type { ProjectRules } from '../core/outcome.ts';
import type { Assessment, Tool } from '../core/ports/tool.ts';
import { REDACTED } from '../core/redaction.ts';
import { closestMatch, matchesWildcard, oneLine } from '../util/text.ts';

/** What other agents call the same tools. */
const TOOL_ALIASES: Record<string, string> = {
  bash: 'shell',
  sh: 'shell',
  powershell: 'shell',
  terminal: 'shell',
  exec: 'shell',
  task: 'agent',
  multiedit: 'edit',
};

/** The tools that rules may name. */
export interface KnownTools {
  tools: readonly Pick<Tool, 'name' | 'checkPattern'>[];
  /** The tool name prefixes of the MCP servers that didn't start. */
  leftOut: readonly string[];
}

export interface RuleProblem {
  message: string;
  /** The rule may be valid: it names an MCP server that isn't running. */
  mayBeRight?: boolean;
}

/** A rule without a pattern allows the whole tool. With patterns, every subject of the call must match one. */
export function isAllowed(
  rules: readonly string[],
  tool: string,
  { needsApproval, subjects = [] }: Pick<Assessment, 'needsApproval' | 'subjects'>,
): boolean {
  if (!needsApproval) return true;
  const patterns = rules
    .map(parseRule)
    .flatMap(({ name, pattern = '*' }) => (matchesWildcard(name, tool) ? pattern : []));
  if (patterns.includes('*')) return true;
  return (
    subjects.length > 0 && subjects.every((subject) => patterns.some((pattern) => matchesWildcard(pattern, subject)))
  );
}

/** The narrowest rules that would allow this call. Undefined if any rule for it would cover more than was shown. */
export function rulesFor(
  { name, checkPattern }: Pick<Tool, 'name' | 'checkPattern'>,
  { subjects = [], hosts }: Assessment,
): ProjectRules | undefined {
  if (hosts?.length) return { allowHost: [...hosts] };
  if (!checkPattern) return { allow: [name] };
  const isExact = (subject: string): boolean =>
    !/[*\p{C}]/u.test(subject) && subject === subject.trim() && !subject.includes(REDACTED) && !checkPattern(subject);
  if (subjects.length === 0 || !subjects.every(isExact)) return undefined;
  return { allow: [...new Set(subjects)].map((subject) => `${name}:${subject}`) };
}

function parseRule(rule: string): { name: string; pattern?: string } {
  const colon = rule.indexOf(':');
  return colon < 0 ? { name: rule } : { name: rule.slice(0, colon), pattern: rule.slice(colon + 1) };
}

/** Why a rule would do nothing. Undefined for one that works. */
export function problemWithRule(kind: 'allow' | 'deny', rule: string, known: KnownTools): RuleProblem | undefined {
  const { name, pattern } = parseRule(rule);
  const problem = (text: string): RuleProblem => ({ message: `The ${kind} rule "${oneLine(rule, 200)}" ${text}` });
  if (/\S[,\s|]+\S/.test(name)) return problem('is not one name. Give each tool a rule of its own.');

  const normalize = (text: string): string => (kind === 'deny' ? text.toLowerCase() : text);
  const named = known.tools.filter((tool) => matchesWildcard(normalize(name), normalize(tool.name)));
  const hasPattern = pattern !== undefined && (kind === 'deny' || pattern !== '*');
  if (named.length === 0 && !(hasPattern && kind === 'deny' && isForMcp(name))) {
    const names = known.tools.map((tool) => tool.name);
    if (isForAbsentServer(name, names, known.leftOut)) {
      return { ...problem("does nothing, as its MCP server didn't start."), mayBeRight: true };
    }
    return problem(`matches no tool. ${suggestionFor(name, names)}`);
  }

  if (!hasPattern) return undefined;
  if (kind === 'deny') {
    return problem(`has a pattern, but only a whole tool can be denied. Give "${name}", or write a beforeTool hook.`);
  }
  const checks = named.flatMap(({ checkPattern }) => checkPattern ?? []);
  if (checks.length === 0) return problem(`has a pattern, and ${name} takes none. Give "${name}" alone.`);
  if (pattern !== pattern.trim()) return problem('matches no call. Its pattern begins or ends with a space.');
  const faults = checks.map((check) => check(pattern));
  return faults.includes(undefined) ? undefined : problem(`matches no call. ${faults[0]}.`);
}

const isForMcp = (name: string): boolean => /^mcp(__|_?\*)/i.test(name);
const serverOf = (name: string): string => name.toLowerCase().split('__')[1] ?? '*';

/**
 * A user's settings may have rules for servers that only some workspaces run, which is fine. A near miss of a running
 * server's name is taken for a typo.
 */
function isForAbsentServer(name: string, tools: readonly string[], leftOut: readonly string[]): boolean {
  if (!isForMcp(name)) return false;
  const server = serverOf(name);
  if (leftOut.some((start) => matchesWildcard(server, serverOf(start)))) return true;
  const running = tools.filter(isForMcp).map(serverOf);
  return !running.some((each) => matchesWildcard(server, each)) && !closestMatch(server, running);
}

function suggestionFor(name: string, tools: readonly string[]): string {
  const servers = tools.filter(isForMcp).map((tool) => `mcp__${tool.split('__')[1]}__*`);
  // As in `Bash(npm test)`.
  const [word = ''] = name.toLowerCase().split('(');
  const meant = tools.find((tool) => tool === TOOL_ALIASES[word]) ?? closestMatch(word, [...tools, ...servers]);
  return meant ? `Did you mean "${meant}"?` : `The tools are ${oneLine(tools.join(', '), 600)}.`;
}
