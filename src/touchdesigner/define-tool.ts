// How a td_ tool is declared: its input schema, and the steps that the bridge runs for it.
import { z } from 'zod';
import type { Assessment } from '../core/ports/tool.ts';
import type { Schema } from '../core/schema.ts';
import type { BridgeStep } from './protocol.ts';

export interface BridgeToolDefinition<Input = Record<string, unknown>> {
  /** The tool's name without `td_`. Unless `steps` is given, the bridge runs the action of the same name. */
  name: string;
  description: string;
  input: Schema<Input>;
  /** An `edit` can be reverted. An `action`, such as running Python, can't. */
  kind: 'read' | 'edit' | 'action';
  steps?(input: Input): BridgeStep[];
  assess?(input: Input): Partial<Assessment>;
}

export function defineBridgeTool<Input>(definition: BridgeToolDefinition<Input>): BridgeToolDefinition {
  return definition as BridgeToolDefinition;
}

export const name = z.string().regex(/^\w{1,200}$/, 'must be letters, digits and _ only');
export const path = z
  .string()
  .max(2000)
  .regex(/^(\/|(\/\w+)+)$/, 'must be an absolute path with no pattern, such as /project1/noise1');
export const index = z.number().int().min(0).max(100_000);
export const limit = z.number().int().min(1).max(5000).optional();
export const allowErrors = z.boolean().optional().describe("Keep the edit although it leaves code that doesn't parse");
