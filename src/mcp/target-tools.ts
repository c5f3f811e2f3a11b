import type { GuardedTools } from '../api/guarded-tools.ts';
import { TOOL_BATCH } from '../core/calls.ts';
import { definitionOf, type ServedTool } from './offer.ts';

const WHOLE_BATCH =
  'The calls are checked together when the last has run, and rolled back together if they broke something. So use ' +
  'this for edits that are only valid as a whole.';

export function targetTools(guarded: GuardedTools): ServedTool[] {
  return guarded.tools.map((tool) => ({
    definition:
      tool.name === TOOL_BATCH
        ? definitionOf(
            { ...tool, description: `${tool.description} ${WHOLE_BATCH}` },
            guarded.tools.every(({ readOnly }) => readOnly),
          )
        : definitionOf(tool, tool.readOnly),
    async call(args, signal) {
      const { text, images, failed } = await guarded.call({ tool: tool.name, args, signal });
      const pictures = images.map(({ mediaType: mimeType, bytes }) => ({
        type: 'image' as const,
        mimeType,
        data: Buffer.from(bytes).toString('base64'),
      }));
      return { content: [{ type: 'text', text }, ...pictures], isError: failed };
    },
  }));
}
