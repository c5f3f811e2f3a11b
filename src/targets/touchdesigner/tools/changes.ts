import { z } from 'zod';
import { allowErrors, type BridgeToolDefinition, defineBridgeTool, index, name, path } from './define.ts';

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

const shaped = (shape: z.ZodRawShape) => z.strictObject({ ...shape, allow_errors: allowErrors });
const edit = (action: string, description: string, input: z.ZodType<Record<string, unknown>>): BridgeToolDefinition =>
  defineBridgeTool({ name: action, description, kind: 'edit', input });

export const CHANGES = [
  edit(
    'create_node',
    'Create an operator at a path that is free, wire its inputs and set its parameters. Example: ' +
      '{"path":"/project1/blur1","type":"blurTOP","inputs":["/project1/noise1"],"params":{"size":8}}',
    shaped({
      path,
      type: name,
      inputs: z.array(path).max(100).optional(),
      params,
      position: z.array(z.number().int()).length(2).optional().describe('Default: a free spot'),
    }),
  ),
  edit('delete_node', 'Delete an operator, with all that is inside it or docked to it.', shaped({ path })),
  edit('copy_node', 'Copy an operator to a path that is free.', shaped({ path, to: path })),
  edit(
    'rename_node',
    'Rename an operator. Says which of its neighbours still use the old name.',
    shaped({ path, name }),
  ),
  edit(
    'connect_nodes',
    'Wire two operators of one family in one COMP, replacing the wire on that input. Connectors count from 0.',
    shaped({ source: path, target: path, input: index.optional(), output: index.optional() }),
  ),
  edit('disconnect', 'Remove the wire into one input (0 unless told).', shaped({ path, input: index.optional() })),
  edit(
    'set_params',
    'Set parameters to constants, expressions or binds, and set flags. Usual mistake: a label or a group, such as ' +
      '"t", in place of a name, such as "tx".',
    shaped({
      path,
      params,
      flags: z.strictObject({ bypass: z.boolean(), display: z.boolean(), render: z.boolean() }).partial().optional(),
    }).refine((given) => 'params' in given || 'flags' in given, 'give params or flags'),
  ),
  edit(
    'set_content',
    "Replace a DAT's text, or a table's rows. Give the language, so that Python is checked. A GLSL TOP's shader is " +
      'in its docked DAT NAME_pixel.',
    shaped({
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
    shaped({ path, page: z.string().min(1).max(100), params: z.array(customParameter).min(1).max(100) }),
  ),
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
        ...{ play: z.boolean(), loop: z.boolean(), rate: z.number().positive() },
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
