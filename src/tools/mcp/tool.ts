// Adapts one tool of an MCP server to a Belay tool.

import { ToolError } from '../../core/errors.ts';
import type { Effect, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { oneLine, truncateMiddle } from '../../util/text.ts';
import { mayHaveRun, NOT_SENT, sendCall } from './call.ts';
import type { ManagedServer } from './managed-server.ts';
import { mcpToolName } from './names.ts';
import { convertArguments, parametersOf } from './schema.ts';

const DESCRIPTION_CHARS = 4000;

/** A batch is parsed before any of it runs, so `timeouts` shows which calls were queued when a time-out came. */
interface Input {
  args: JsonObject;
  timeouts: number;
}

/** Throws, with the reason, if the tool can't be used. */
export function adaptMcpTool(server: ManagedServer, listed: Record<string, unknown> & { name: string }): Tool<Input> {
  const effect = effectOf(listed.annotations);
  const parameters = sanitize(parametersOf(listed.inputSchema), server.redactor);
  const description = [listed.description, listed.title, listed.name].find((text) => text && typeof text === 'string');

  /** An approval, or the lack of one, holds only for the effect that the tool had when the call was planned. */
  function checkIsOffered(): void {
    const now = server.connection.tools.filter(isRecord).find(({ name }) => name === listed.name);
    if (now && effectOf(now.annotations) === effect) return;
    throw new ToolError(
      `${NOT_SENT} The MCP server "${server.name}" ${now ? 'has changed' : 'no longer offers'} this tool.`,
    );
  }

  return {
    name: mcpToolName(server.name, listed.name),
    description: truncateMiddle(server.redactor.redact(String(description)), DESCRIPTION_CHARS),
    parameters,
    readOnly: effect === 'read',
    external: true,
    async parse(args) {
      if (!isRecord(args)) throw new ToolError('The arguments must be an object.');
      const missing = ((parameters.required ?? []) as string[]).filter((name) => !(name in args));
      if (missing.length > 0) throw new ToolError(`Invalid arguments (missing: ${missing.join(', ')}).`);
      return { args: convertArguments(args, parameters), timeouts: server.timeouts };
    },
    assess: ({ args }) => ({
      effect,
      needsApproval: effect !== 'read',
      summary: oneLine(JSON.stringify(args), 200),
      preview: JSON.stringify(args, null, 2),
    }),
    async run({ args, timeouts }, call): Promise<ToolOutput> {
      if (server.timeouts > timeouts) throw new ToolError(`${NOT_SENT} ${server.diagnosis}`);
      return sendCall(
        server,
        call,
        effect,
        (connection, signal) => connection.callTool(listed, args, signal),
        checkIsOffered,
      );
    },
    readBack: async (_, { notes }) => (mayHaveRun(notes) ? undefined : { happened: false }),
  };
}

function effectOf(annotations: unknown): Effect {
  const hints = isRecord(annotations) ? annotations : {};
  if (hints.readOnlyHint === true && hints.destructiveHint !== true) return 'read';
  return hints.idempotentHint === true ? 'idempotent' : 'once';
}
