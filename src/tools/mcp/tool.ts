// One tool of a server, as a tool of Belay's.
import { messageOf, ToolError, Unavailable } from '../../core/errors.ts';
import { isRecord, type JsonObject } from '../../core/json.ts';
import type { CallContext, Effect, Tool, ToolOutput } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import { oneLine, truncateMiddle } from '../../core/text.ts';
import { mcpToolName } from './names.ts';
import { mcpOutput } from './output.ts';
import { parametersOf } from './parameters.ts';
import type { ManagedServer, McpCallResult } from './server.ts';

const DESCRIPTION_CHARS = 4000;
/** Noted just before a changing call leaves, so that after a crash one without it is known never to have. */
const SENT = 'sent';
const NOT_SENT = 'This call was not sent.';

/** A batch is parsed before any of it runs, so `timeouts` shows which calls were queued when a time-out came. */
interface Input {
  args: JsonObject;
  timeouts: number;
}

/** Throws where the tool must be set aside, and says why. */
export function adaptMcpTool(
  server: ManagedServer,
  listed: Record<string, unknown> & { name: string },
  warn: (message: string) => void,
): Tool<Input> {
  const effect = effectOf(listed.annotations);
  const parameters = sanitize(parametersOf(listed.inputSchema), server.redactor);
  const description = [listed.description, listed.title, listed.name].find((text) => text && typeof text === 'string');

  async function send(args: JsonObject, call: CallContext): Promise<McpCallResult> {
    await server.admit(listed.name).catch((error: unknown) => {
      throw error instanceof Unavailable ? new Unavailable(messageOf(error), { unsent: true }) : error;
    });
    await server.record(call.processes);
    call.signal.throwIfAborted();
    if (effect !== 'read') await call.note(SENT);
    return server.call(listed.name, args, call.signal);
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
      return { args, timeouts: server.timeouts };
    },
    assess: ({ args }) => ({
      effect,
      needsApproval: effect !== 'read',
      summary: oneLine(JSON.stringify(args), 200),
      preview: JSON.stringify(args, null, 2),
    }),
    async run({ args, timeouts }, call): Promise<ToolOutput> {
      if (server.timeouts > timeouts) throw new ToolError(`${NOT_SENT} ${server.diagnosis}`);
      let answer = await send(args, call);
      // An HTTP server that was restarted has forgotten our session, which only a request can show.
      if ('reach' in answer && answer.reach === 'unsent') answer = await send(args, call);
      if ('result' in answer) return mcpOutput(answer.result, server.redactor);

      const { reach, diagnosis } = answer;
      if (reach === 'answered') throw new ToolError(diagnosis);
      if (reach === 'unsent') throw new ToolError(`${NOT_SENT} ${diagnosis}`);
      warn(diagnosis);
      return { status: effect === 'read' ? 'error' : 'interrupted', text: diagnosis };
    },
    readBack: async (_, { notes }) => (notes.includes(SENT) ? undefined : { happened: false }),
  };
}

function effectOf(annotations: unknown): Effect {
  const hints = isRecord(annotations) ? annotations : {};
  if (hints.readOnlyHint === true && hints.destructiveHint !== true) return 'read';
  return hints.idempotentHint === true ? 'idempotent' : 'once';
}
