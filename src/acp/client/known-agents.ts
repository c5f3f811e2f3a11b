// What `--agent` names: the short names of the common agents, and whether a command's program is installed.

import { statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { BelayError } from '../../core/errors.ts';
import { expandHome } from '../../system/paths.ts';
import { closestMatch, oneLine } from '../../util/text.ts';

export interface AgentCommand {
  line: string;
  /** The npm packages that install it. */
  packages?: string;
  /** The command with which a person logs in. */
  login?: string;
}

const KNOWN: Record<string, AgentCommand> = {
  // These two adapters bring their agent along, but put no `claude` or `codex` on the PATH.
  claude: {
    line: 'claude-agent-acp',
    packages: '@agentclientprotocol/claude-agent-acp',
    login: 'claude-agent-acp --cli auth login',
  },
  codex: { line: 'codex-acp', packages: '@agentclientprotocol/codex-acp', login: 'codex-acp login' },
  gemini: { line: 'gemini --acp', packages: '@google/gemini-cli', login: 'gemini' },
  opencode: { line: 'opencode acp', packages: 'opencode-ai', login: 'opencode auth login' },
  pi: { line: 'pi-acp', packages: 'pi-acp @earendil-works/pi-coding-agent', login: 'pi' },
};

export function agentCommandOf(given: string): AgentCommand {
  const name = given.trim().toLowerCase();
  return (Object.hasOwn(KNOWN, name) && KNOWN[name]) || { line: given.trim() };
}

/** A first word that the shell takes as it stands, apart from its quotes and a leading `~`. */
const PLAIN_PROGRAM = /^(?:"([^"$`]+)"|'([^']+)'|([\p{L}\p{N}_.~/:@+-]+))(?:\s|$)/u;
const SHELL_WORDS = ['cd', 'exec', 'export', 'source', '.', 'set', 'unset', 'eval', 'command', 'if', 'ulimit', 'umask'];

/** Throws a usage error if the command's program isn't there. One that only the shell can work out passes. */
export function checkIsInstalled(command: AgentCommand, dir: string): void {
  const program = PLAIN_PROGRAM.exec(command.line)?.slice(1).find(Boolean);
  if (!program || SHELL_WORDS.includes(program)) return;
  const isPath = /[\\/]/.test(program);
  const folders = isPath ? [''] : (process.env.PATH ?? '').split(delimiter);
  const endings = ['', ...(process.env.PATHEXT?.split(';') ?? [])];
  const paths = folders.flatMap((folder) => endings.map((end) => resolve(dir, folder, expandHome(program) + end)));
  if (paths.some(isFile)) return;
  const problem = isPath ? `There is no program at ${paths[0]}.` : `${oneLine(program, 200)} is not on the PATH.`;
  throw new BelayError('usage', `The agent can't be started. ${problem} ${installAdvice(command)}`);
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function installAdvice({ line, packages }: AgentCommand): string {
  if (packages) return `Install it with: npm install -g ${packages}`;
  const names = Object.keys(KNOWN);
  const meant = names.find((name) => line.startsWith(`${name}-`)) ?? closestMatch(line, names);
  if (meant) return `Did you mean --agent ${meant}?`;
  return `--agent takes a command that speaks ACP on its standard input and output, or one of ${names.join(', ')}.`;
}

export function loginAdvice({ login }: AgentCommand): string {
  return (
    `${login ? `Run "${login}" in a terminal to log in` : 'Log in to it in a terminal'}, then resume. ` +
    'It gets an API key from your environment only with --pass-env NAME, and in the sandbox it needs --agent-dir.'
  );
}
