// The tools that read and change a TouchDesigner project.

import { z } from 'zod';
import { ToolError } from '../core/errors.ts';
import type { BatchedCall } from '../core/ports/target.ts';
import type { Assessment, Tool, ToolOutput } from '../core/ports/tool.ts';
import { inputOf } from '../core/schema.ts';
import type { BridgeClient } from './client.ts';
import {
  allowErrors,
  approvalForCode,
  type BridgeToolDefinition,
  defineBridgeTool,
  index,
  limit,
  name,
  path,
} from './define-tool.ts';
import { withoutRoot } from './history.ts';
import { macroTool } from './macros.ts';
import { bridgeOutput, outputOfError } from './outputs.ts';
import type { BridgeCall, BridgeResult, BridgeStep } from './protocol.ts';
import { recipeTool } from './recipes.ts';

const pattern = z.string().max(200).optional().describe('Names, with * and ?');
const scope = path.optional().describe('A COMP. Default: the whole project');

const read = (name: string, description: string, shape: z.ZodRawShape = {}): BridgeToolDefinition =>
  defineBridgeTool({ name, description, kind: 'read', input: z.strictObject(shape) });

const READS = [
  read('get_info', "TouchDesigner's build and system, the project, its top COMPs and its timeline. Start here."),
  read('get_nodes', 'List the operators in a COMP, with their types.', {
    path,
    depth: z.number().int().min(1).max(20).optional(),
    limit,
  }),
  read('get_node_detail', 'One operator: its type, wires, flags, problems and the parameters that were changed.', {
    path,
  }),
  read('get_params', "An operator's parameters by their real names, with live values, expressions and menus.", {
    path,
    pattern,
  }),
  read('get_connections', 'The wires into and out of an operator, and for a COMP those inside it.', { path }),
  read('get_content', "A DAT's text, or a table's rows. offset and limit count lines.", {
    path,
    offset: index.optional(),
    limit,
  }),
  read('chop_data', "A CHOP's channels, with their last samples (16 unless told) and their range.", {
    path,
    pattern,
    samples: limit,
  }),
  read('search_nodes', 'Find operators by a piece of their name (the default), type, DAT text or expressions.', {
    query: z.string().min(1).max(500),
    by: z.enum(['name', 'type', 'text', 'expression']).optional(),
    path: scope,
    limit,
  }),
  read('list_families', "The operator families of this build, or one family's type names.", {
    family: z.enum(['COMP', 'TOP', 'CHOP', 'POP', 'SOP', 'MAT', 'DAT']).optional(),
  }),
  read('timeline', 'Whether the timeline plays, and its frame, rate and range.'),
  read(
    'get_errors',
    "Errors, warnings and shader logs of an operator and all inside it. `critical` ones don't parse or compile.",
    { path: path.optional() },
  ),
  read('screenshot', 'See what a TOP shows now. Feedback and motion need frames to pass, so wait first for those.', {
    path,
    format: z.enum(['jpg', 'png']).optional().describe('png keeps alpha'),
  }),
  read('cooking_info', 'The costliest operators. Times are of the last cook, which for an idle one may be long ago.', {
    path: scope,
    sort_by: z.enum(['cpu_time', 'gpu_time', 'gpu_memory']).optional(),
    limit,
  }),
  read('audit_project', 'A health report: counts, errors, and the slowest, largest, bypassed and unused operators.', {
    path: scope,
  }),
  read('dmx_status', 'Every DMX output, whether it is active and where it sends, and what this build supports.', {
    path: scope,
  }),
  read('dmx_inspect', 'The channel values of a dmxoutCHOP, or the fixture addresses of a dmxoutPOP or dmxfixturePOP.', {
    path,
  }),
  read('midi_devices', 'The MIDI ports, the mapped devices, and the MIDI operators with their problems.'),
  read('get_selection', 'The network that the artist has open, and what is selected in it: what "this" means.'),
  read('operator_help', "An operator type's parameters, with labels, starting values, ranges and menus.", {
    type: name,
    pattern: pattern.describe('Names or labels, with * and ?'),
  }),
  read(
    'analyze_frame',
    "A TOP's pixel statistics, as text: whether it is black or flat. Call it, wait, and call again to see if it is frozen.",
    { path },
  ),
  {
    ...read('geometry_data', "A POP's or SOP's points, primitives, attributes and bounds, with some points' values.", {
      path,
      attributes: z.array(name).max(20).optional().describe('Point attributes to show. Default: P'),
      offset: z.number().int().min(0).optional(),
      limit: z.number().int().min(1).max(1000).optional().describe('Default: 8 points'),
    }),
    deferred: true,
  },
];

const constant = z.union([z.number(), z.boolean(), z.string()]);
const source = z.string().min(1);
const params = z
  .record(name, z.union([constant, z.strictObject({ expr: source }), z.strictObject({ bind: source })]))
  .optional()
  .describe('As in {"opacity":0.9,"tx":{"expr":"absTime.seconds"}}. A menu takes its item\'s name');

const customParameter = z
  .strictObject({
    name: z.string().regex(/^[A-Z][a-z0-9]*$/, 'must be one capital, then lower-case letters or digits'),
    style: z.enum(['Float', 'Int', 'Str', 'Toggle', 'Menu', 'Pulse', 'RGB', 'XYZ', 'File', 'OP']),
    label: z.string().optional(),
    default: z.union([constant, z.array(z.number()).length(3)]).optional(),
    range: z.array(z.number()).length(2).optional().describe("The slider's ends"),
    menu: z.array(z.string()).min(1).optional(),
  })
  .refine(
    ({ style, menu }) => (style === 'Menu') === (menu !== undefined),
    'menu goes with the style Menu, and only it',
  );

const names = z.array(name).min(1).max(500);
const editInput = (shape: z.ZodRawShape) => z.strictObject({ ...shape, allow_errors: allowErrors });
const edit = (action: string, description: string, input: z.ZodType<Record<string, unknown>>): BridgeToolDefinition =>
  defineBridgeTool({ name: action, description, kind: 'edit', input });

const CHANGES = [
  edit(
    'create_node',
    'Create an operator at a path that is free, wire its inputs and set its parameters. Example: ' +
      '{"path":"/project1/blur1","type":"blurTOP","inputs":["/project1/noise1"],"params":{"size":8}}',
    editInput({
      path,
      type: name,
      inputs: z.array(path).max(100).optional(),
      params,
      position: z.array(z.number().int()).length(2).optional().describe('Default: a free spot'),
    }),
  ),
  edit('delete_node', 'Delete an operator, with all that is inside it or docked to it.', editInput({ path })),
  edit('copy_node', 'Copy an operator to a path that is free.', editInput({ path, to: path })),
  edit(
    'rename_node',
    'Rename an operator. Says which of its neighbours still use the old name.',
    editInput({ path, name }),
  ),
  edit(
    'connect_nodes',
    'Wire two operators of one family in one COMP, replacing the wire on that input. Connectors count from 0.',
    editInput({ source: path, target: path, input: index.optional(), output: index.optional() }),
  ),
  edit('disconnect', 'Remove the wire into one input (0 unless told).', editInput({ path, input: index.optional() })),
  edit(
    'set_params',
    'Set parameters to constants, expressions or binds, and set flags. Usual mistake: a label or a group, such as ' +
      '"t", in place of a name, such as "tx".',
    editInput({
      path,
      params,
      flags: z
        .strictObject({ bypass: z.boolean(), display: z.boolean(), render: z.boolean(), viewer: z.boolean() })
        .partial()
        .optional(),
    }).refine((given) => 'params' in given || 'flags' in given, 'give params or flags'),
  ),
  edit(
    'set_content',
    "Replace a DAT's text, or a table's rows. Give the language, so that Python is checked. A GLSL TOP's shader is " +
      'in its docked DAT NAME_pixel.',
    editInput({
      path,
      text: z.string().optional(),
      rows: z.array(z.array(constant)).optional(),
      language: z.enum(['python', 'glsl', 'text']).optional(),
    }).refine((given) => 'text' in given !== 'rows' in given, 'give either text or rows'),
  ),
  edit(
    'custom_parameters',
    'Add custom parameters to a page of a COMP. Example: {"path":"/project1/fx","page":"Look","params":' +
      '[{"name":"Speed","style":"Float","default":1,"range":[0,4]}]}',
    editInput({ path, page: z.string().min(1).max(100), params: z.array(customParameter).min(1).max(100) }),
  ),
  {
    ...edit(
      'layout',
      'Tidy, move and annotate the operators in the COMP at `path`, in that order. They are given by name. Example: ' +
        '{"path":"/project1","tidy":true,"annotate":{"name":"note1","title":"Input","around":["noise1","level1"]}}',
      z
        .strictObject({
          path,
          tidy: z
            .union([z.literal(true), names])
            .optional()
            .describe('Arrange all, or these, from left to right along their wires'),
          move: z
            .record(name, z.array(z.number().int().min(-1e6).max(1e6)).length(2))
            .optional()
            .describe('[x, y] by name. y grows upwards'),
          annotate: z
            .strictObject({ name, title: z.string().max(200), text: z.string().max(5000).optional(), around: names })
            .optional()
            .describe('Makes an annotation, or rewrites the one of that name'),
        })
        .refine(({ tidy, move, annotate }) => tidy ?? move ?? annotate, 'give tidy, move or annotate'),
    ),
    deferred: true,
  },
  defineBridgeTool({
    name: 'pulse_param',
    description: "Press a pulse parameter, such as resetpulse. A batch with a pulse can't be reverted.",
    kind: 'action',
    input: z.strictObject({ path, name }),
  }),
  defineBridgeTool({
    name: 'timeline_set',
    description: 'Play or pause the timeline, or set its frame, rate or range. No revert or undo takes this back.',
    kind: 'action',
    input: z
      .strictObject({
        ...{ play: z.boolean(), loop: z.boolean(), realtime: z.boolean(), rate: z.number().positive() },
        ...{ frame: z.number(), start: z.number(), end: z.number() },
      })
      .partial(),
    assess: () => ({ effect: 'idempotent' }),
  }),
  defineBridgeTool({
    name: 'project_lifecycle',
    description: "Save the project as a new .toe file, from the project's folder. It never overwrites one.",
    kind: 'action',
    input: z.strictObject({ save_as: z.string().regex(/\.toe$/, 'must end in .toe') }),
    assess: ({ save_as }) => ({ summary: `save as ${save_as}`, needsApproval: true }),
  }),
  defineBridgeTool({
    name: 'exec_python',
    description:
      'Run Python inside TouchDesigner, as a last resort. Gives what it prints and the variable `result`. Its batch ' +
      "can't be reverted. It blocks TouchDesigner, so never sleep or loop for long.",
    kind: 'action',
    input: z.strictObject({ code: z.string().min(1) }),
    assess: ({ code }) => ({ summary: code, preview: code, needsApproval: true }),
  }),
];

type Input = Record<string, unknown>;

const DEFINITIONS = new Map([...READS, ...CHANGES, macroTool, recipeTool].map((each) => [`td_${each.name}`, each]));

export function toolsFor(client: BridgeClient, home: string): Tool[] {
  return [...DEFINITIONS].map(
    ([name, definition]): Tool<Input> => ({
      name,
      description: definition.description,
      readOnly: definition.kind === 'read',
      batched: true,
      deferred: definition.deferred,
      modelSettlesDoubt: definition.kind === 'edit',
      ...inputOf(definition.input),
      assess: (input) => assess(definition, input, home),
      // Only reads get here. Changes go through the transaction, and the bridge's `read` route refuses them.
      async run(input, { signal }) {
        const call = { id: name, tool: name, input };
        const output = client('read', { calls: [bridgeCallOf(call, home)] }, signal).then(({ results }) =>
          outputOf(call, results[name], home),
        );
        return (await output.catch(outputOfError)) ?? outputOfError(new ToolError('The bridge gave no result.'));
      },
    }),
  );
}

const definitionOf = ({ tool }: BatchedCall): BridgeToolDefinition => DEFINITIONS.get(tool) as BridgeToolDefinition;

export function isRead(call: BatchedCall): boolean {
  return readsOnly(definitionOf(call), call.input as Input);
}

export function bridgeCallOf(call: BatchedCall, home: string): BridgeCall {
  const input = call.input as Input;
  return { id: call.id, steps: stepsOf(definitionOf(call), input, home), allowErrors: input.allow_errors === true };
}

/** Undefined for a call that was skipped. */
export async function outputOf(
  call: BatchedCall,
  result: BridgeResult | undefined,
  home: string,
): Promise<ToolOutput | undefined> {
  if (!result || !('values' in result)) return bridgeOutput(result);
  const finished = definitionOf(call).finish?.(call.input as Input, result.values, home);
  return (await finished?.catch(outputOfError)) ?? bridgeOutput(result);
}

function readsOnly({ kind, onlyReads }: BridgeToolDefinition, input: Input): boolean {
  return kind === 'read' || onlyReads?.(input) === true;
}

function stepsOf({ name, steps }: BridgeToolDefinition, input: Input, home: string): BridgeStep[] {
  const { allow_errors: _allowErrors, ...args } = input;
  return steps?.(input, home) ?? [{ action: name, args }];
}

function assess(definition: BridgeToolDefinition, input: Input, home: string): Assessment {
  const words = [input.source, input.path, input.target, input.to, input.type, input.name, input.query];
  const summary = words.filter(Boolean).join(' ');
  const own = definition.assess?.(input, home);
  if (readsOnly(definition, input)) return { effect: 'read', summary, ...own };
  if (definition.kind === 'action') return { effect: 'once', summary, ...own };

  const touched = stepsOf(definition, input, home).map(({ args }) => (args as Input).path ?? (args as Input).target);
  const paths = [...new Set(touched.map((path) => withoutRoot(String(path))))];
  return {
    effect: 'once',
    summary,
    edits: { paths, allowErrors: input.allow_errors === true },
    ...approvalForCode([input.text, input.rows, input.params, input.options]),
    ...own,
  };
}
