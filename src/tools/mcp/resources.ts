// The tool with which the model lists and reads an MCP server's resources. Only a server that has some gets one.

import * as z from 'zod';
import type { Tool } from '../../core/ports/tool.ts';
import { inputOf } from '../../core/schema.ts';
import { isRecord } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { sendCall } from './call.ts';
import type { McpConnection } from './connection.ts';
import type { ManagedServer } from './managed-server.ts';
import { mcpToolName } from './names.ts';

const input = z.object({ uri: z.string().optional() });

export function resourcesTool(server: ManagedServer): Tool<z.infer<typeof input>> {
  return {
    name: mcpToolName(server.name, 'resources'),
    description:
      `Read a resource, such as a document or a record, of the MCP server "${server.name}". ` +
      'Without "uri", lists its resources, and the templates of further URIs.',
    readOnly: true,
    ...inputOf(input),
    assess: ({ uri }) => ({ effect: 'read', summary: uri || 'list' }),
    run: ({ uri }, call) =>
      sendCall(server, call, 'read', (connection, signal) =>
        uri ? read(connection, uri, signal) : list(connection, signal),
      ),
  };
}

// Both return what `tools/call` would, so that `mcpOutput` can render it.

async function read(connection: McpConnection, uri: string, signal: AbortSignal): Promise<Record<string, unknown>> {
  const { contents } = await connection.request('resources/read', { uri }, signal);
  return { content: [contents ?? []].flat().map((resource) => ({ type: 'resource', resource })) };
}

async function list(connection: McpConnection, signal: AbortSignal): Promise<Record<string, unknown>> {
  const lines = (await connection.listResources(signal)).filter(isRecord).map((listed) => {
    const { uri, uriTemplate, title, name, mimeType, description } = listed;
    const about = [title ?? name, mimeType, description].filter((part) => typeof part === 'string');
    return `${uri ?? uriTemplate}  ${oneLine(about.join('; '), 300)}`;
  });
  return { content: [{ type: 'text', text: lines.join('\n') || 'It lists no resources now.' }] };
}
