import { z } from 'zod';
import { ToolError } from '../../../core/errors.ts';
import { isRecord } from '../../../core/json.ts';
import type { BridgeCall, BridgeStep } from '../wire.ts';
import { allowErrors, defineBridgeTool, name, path } from './define.ts';
import { MACROS, type Macro } from './macros.ts';

type Name = keyof typeof MACROS;
type Values = Record<string, string | number>;

const NAMES = Object.keys(MACROS) as [Name, ...Name[]];

/** The options that end up in a path or in code, where not any text will do. */
const SHAPES: Record<string, z.ZodString> = { source: path, target: path, parameter: name, class: name };

export const macroTool = defineBridgeTool({
  name: 'macro',
  description: [
    'Build a known network inside a new COMP at `path`, all or nothing. The macros, with their options:',
    ...NAMES.map((each) => `- ${each} (${spellOptions(MACROS[each])}): ${MACROS[each].summary}.`),
  ].join('\n'),
  kind: 'edit',
  input: z.strictObject({
    macro: z.enum(NAMES),
    path,
    options: z.record(z.string(), z.union([z.string(), z.number()])).optional(),
    allow_errors: allowErrors,
  }),
  steps: (input) => expand(input.macro, input.path, input.options),
  assess: (input) => ({ summary: `${input.macro} in ${input.path}` }),
});

/** Every macro, aimed inside a scratch COMP. Later ones work on what the first has built. */
export function macroSelfTests(scratch: string): BridgeCall[] {
  const needed: Partial<Record<Name, Values>> = {
    movie_recording: { source: `${scratch}/feedback_loop/out` },
    midi_binding: { target: `${scratch}/feedback_loop/fade`, parameter: 'opacity' },
    fbx_import: { file: '' },
  };
  return NAMES.map((id) => ({ id, steps: expand(id, `${scratch}/${id}`, needed[id]), allowErrors: false }));
}

function expand(macro: Name, comp: string, given: Values = {}): BridgeStep[] {
  const { options, steps }: Macro = MACROS[macro];
  const values = { ...options, ...given };
  for (const [option, value] of Object.entries(values)) {
    const problem = problemWith(option, value, Object.hasOwn(options, option) ? options[option] : undefined);
    if (problem)
      throw new ToolError(`The option ${option} ${problem}. ${macro} takes: ${spellOptions(MACROS[macro])}.`);
  }
  const all = [{ action: 'create_node', args: { path: '{path}', type: 'baseCOMP' } }, ...steps];
  return fill(all, { ...(values as Values), path: comp }) as BridgeStep[];
}

function problemWith(option: string, value: unknown, usual: unknown): string | undefined {
  if (usual === undefined) return 'is unknown';
  if (value === null) return 'is missing';
  if (typeof value !== typeof (usual ?? '')) return `must be a ${typeof (usual ?? '')}`;
  return SHAPES[option]?.safeParse(value).error?.issues[0]?.message;
}

/** A placeholder that stands alone keeps its value's type. */
function fill(template: unknown, values: Values): unknown {
  if (Array.isArray(template)) return template.map((item) => fill(item, values));
  if (isRecord(template)) return Object.fromEntries(fill(Object.entries(template), values) as [string, unknown][]);
  if (typeof template !== 'string') return template;
  const alone = /^\{(\w+)\}$/.exec(template)?.[1];
  return alone ? values[alone] : template.replace(/\{(\w+)\}/g, (_, option: string) => String(values[option]));
}

function spellOptions({ options }: Macro): string {
  const spelt = Object.entries(options).map(([option, usual]) => (usual === null ? option : `${option}=${usual}`));
  return spelt.join(', ');
}
