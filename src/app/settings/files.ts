// Reads the files beside the settings: sub-agent types and MCP servers.

import { join } from 'node:path';
import { messageOf } from '../../core/errors.ts';
import { entriesIn, MARKDOWN, type MarkdownFile, readMarkdown } from '../../system/markdown-file.ts';
import { readSettingsText } from '../../system/text-file.ts';
import { serverShape } from '../../tools/mcp/config.ts';
import { isRecord } from '../../util/json.ts';
import { agentType, SHAPES, type Values } from './shapes.ts';
import { type KeyPath, spellPath, validate } from './validate.ts';

// Types of subagent, one Markdown file each: front matter, then the instructions.

type AgentTypes = Values['agents'];

/** A broken file is named and skipped: it shouldn't stop a run that may never use it. */
export async function readAgentTypes(folder: string, warn: (message: string) => void): Promise<AgentTypes> {
  const types: AgentTypes = {};
  for (const name of entriesIn(folder, warn).filter((entry) => MARKDOWN.test(entry))) {
    try {
      Object.assign(types, agentTypeOf(await readMarkdown(join(folder, name)), name.replace(MARKDOWN, '')));
    } catch (error) {
      warn(`${messageOf(error)} This agent type is skipped.`);
    }
  }
  return types;
}

function agentTypeOf({ fields, body, placeOf }: MarkdownFile, fileName: string): AgentTypes {
  const locate = (path: KeyPath): string =>
    `${placeOf(String(path[0]))} ${path.length ? `"${spellPath(path)}"` : 'the front matter'}`;
  const { name = fileName, ...type }: Record<string, unknown> = { ...(body && { instructions: body }), ...fields };
  return { [validate(SHAPES.text, name, () => locate(['name']))]: validate(agentType, type, locate) };
}

// `.mcp.json`, which other agents read too. So what is wrong in it is named and skipped, and stops no run.

type Servers = Values['mcpServers'];

/** `servers` is VS Code's spelling. */
const LIST_KEY = /^(mcp[-_]?)?servers$/i;

export async function readMcpFile(file: string, warn: (message: string) => void): Promise<Servers> {
  const servers: Servers = {};
  try {
    const text = readSettingsText(file);
    const parsed = text === undefined ? undefined : (await import('./json-file.ts')).parseJsonFile(text, file);
    if (!parsed) return servers;
    const { value, name } = parsed;
    const key = Object.keys(value ?? {}).find((each) => LIST_KEY.test(each));
    // Without that key the file is the list itself, as in a plugin.
    const listed = key && isRecord(value) ? (value[key] ?? {}) : value;
    const above = key ? [key] : [];
    if (!isRecord(listed)) throw new Error(`${name(above)} must be an object of servers, by their names.`);
    for (const [server, settings] of Object.entries(listed).filter(([each]) => each !== '$schema')) {
      try {
        servers[server] = validate(serverShape, settings, (path) => name([...above, server, ...path]));
      } catch (error) {
        warn(`${messageOf(error)} This server is skipped.`);
      }
    }
  } catch (error) {
    warn(`${messageOf(error)} Its servers are skipped.`);
  }
  return servers;
}
