// The names under which the model sees the tools of MCP servers, and the user their prompts.

import { fingerprint } from '../../util/hash.ts';

const LONGEST_NAME = 64;
const HASH_CHARS = 8;
const SERVER_CHARS = 24;

const partFor = (server: string): string => server.replace(/[^a-z\d-]+/gi, '_').replace(/_$/, '');

/** How the names of a server's tools begin. */
export const mcpToolPrefix = (server: string): string => `mcp__${partFor(server)}__`;

/**
 * `mcp__SERVER__TOOL`, as in other clients. Where providers would refuse that, or another pair could spell the same,
 * it ends in a hash. It depends on this pair alone, so it stays the same whichever other servers start.
 */
export function mcpToolName(server: string, tool: string): string {
  const serverPart = partFor(server);
  const toolPart = tool.replace(/[^\w-]+/g, '_');
  const plain = `mcp__${serverPart}__${toolPart}`;
  if (serverPart === server && toolPart === tool && plain.length <= LONGEST_NAME) return plain;
  const stem = `mcp__${serverPart.slice(0, SERVER_CHARS)}__${toolPart}`.slice(0, LONGEST_NAME - HASH_CHARS - 1);
  return `${stem}_${fingerprint(JSON.stringify([server, tool])).slice(0, HASH_CHARS)}`;
}

/** A server's or a prompt's name, as it is typed in a slash command. */
export const commandPartOf = (name: string): string =>
  name
    .normalize('NFC')
    .toLowerCase()
    .replace(/[^\p{L}\p{M}\p{N}_]+/gu, '-')
    .replace(/^[-_]+|-$/g, '');
