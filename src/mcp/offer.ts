import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import type { JsonObject } from '../core/json.ts';
import type { ToolSpec } from '../core/ports/model.ts';

/** A tool as the server offers it. What `call` throws reaches the caller as a failed call. */
export interface ServedTool {
  definition: Tool;
  call(args: JsonObject, signal: AbortSignal): Promise<CallToolResult>;
}

/** A client may run a read unasked and repeat an idempotent call, so whatever isn't a read claims the worst. */
export function definitionOf({ name, description, parameters }: ToolSpec, readOnly: boolean): Tool {
  return {
    name,
    description,
    inputSchema: { ...parameters, type: 'object' },
    annotations: {
      readOnlyHint: readOnly,
      destructiveHint: !readOnly,
      idempotentHint: readOnly,
      openWorldHint: !readOnly,
    },
  };
}
