// Turns the bridge's results into tool output for the model.
import { ToolError } from '../core/errors.ts';
import { inspectImage } from '../core/images.ts';
import type { ToolOutput } from '../core/ports/tool.ts';
import { isRecord, type Json } from '../util/json.ts';
import type { BridgeResult } from './protocol.ts';

/** Undefined for a call that was skipped. */
export function bridgeOutput(result: BridgeResult | undefined): ToolOutput | undefined {
  if (!result || 'skipped' in result) return undefined;
  if ('error' in result) return failure(result.error);
  const [first] = result.values;
  if (!isRecord(first) || typeof first.image !== 'string') return { text: result.values.map(textOf).join('\n') };

  const bytes = Buffer.from(first.image, 'base64');
  const image = inspectImage(bytes);
  if (image && !image.problem) return { text: String(first.caption), images: [{ mediaType: image.mediaType, bytes }] };
  return failure(`The screenshot can't be shown: ${image?.problem ?? 'it is no image'}. Take it of a smaller TOP.`);
}

/** A `ToolError` becomes the call's result, for the model to handle. Any other error is rethrown, and stops the run. */
export function outputOfError(error: unknown): ToolOutput {
  if (error instanceof ToolError) return failure(error.message);
  throw error;
}

function failure(message: string): ToolOutput {
  return { status: 'error', text: `Error: ${message}` };
}

function textOf(value: Json): string {
  if (Array.isArray(value)) return value.map(lineOf).join('\n') || '(none)';
  return lineOf(value);
}

function lineOf(value: Json): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
