// How a td_ tool is declared: its input schema, and the steps that the bridge runs for it.
import { z } from 'zod';
import type { Assessment, ToolOutput } from '../core/ports/tool.ts';
import type { Json } from '../util/json.ts';
import type { BridgeStep } from './protocol.ts';

export interface BridgeToolDefinition<Input = Record<string, unknown>> {
  /** The tool's name without `td_`. Unless `steps` is given, the bridge runs the action of the same name. */
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** An `edit` can be reverted. An `action`, such as running Python, can't. */
  kind: 'read' | 'edit' | 'action';
  /** Seldom used, so its schema stays out of requests until the model searches for it. */
  deferred?: boolean;
  /** For an `edit`: whether this call leaves the project as it is. */
  onlyReads?(input: Input): boolean;
  steps?(input: Input, home: string): BridgeStep[];
  assess?(input: Input, home: string): Partial<Assessment>;
  /** Finishes the call in Belay, given the results of its steps. Undefined reports those as they are. */
  finish?(input: Input, values: Json[], home: string): Promise<ToolOutput | undefined>;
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

/**
 * TouchDesigner runs expressions and DATs, so an edit can do anything that td_exec_python can. An edit that matches
 * this pattern needs approval too.
 */
const RISKY_CODE =
  /\bimport\b(?! math\b)|(?<![.\w])(?:exec|eval|compile|open|getattr|globals)\s*\(|\brun\s*\(|__(?!init__)[a-z]+__|\b(?:os|sys|subprocess|mod)\.|\bproject\.(?:save|load|quit)\b|\bsyncfile\b/;

/** Asks for approval if any string in the value, keys included, looks like code that reaches outside the project. */
export function approvalForCode(value: unknown): Pick<Assessment, 'needsApproval' | 'preview'> {
  const suspect = stringsIn(value).filter((text) => RISKY_CODE.test(text));
  return suspect.length > 0 ? { needsApproval: true, preview: suspect.join('\n') } : {};
}

function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.entries(value).flat().flatMap(stringsIn) : [];
}
