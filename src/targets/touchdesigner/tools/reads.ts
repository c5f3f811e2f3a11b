import { z } from 'zod';
import { type BridgeToolDefinition, defineBridgeTool, index, limit, path } from './define.ts';

const pattern = z.string().max(200).optional().describe('Names, with * and ?');
const scope = path.optional().describe('A COMP. Default: the whole project');

const read = (name: string, description: string, shape: z.ZodRawShape = {}): BridgeToolDefinition =>
  defineBridgeTool({ name, description, kind: 'read', input: z.strictObject(shape) });

export const READS = [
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
  read('dmx_inspect', 'The channel values of a dmxoutCHOP, the map of a dmxoutPOP, or the patch of a dmxfixturePOP.', {
    path,
  }),
  read('midi_devices', 'The MIDI ports, the mapped devices, and the MIDI operators with their problems.'),
];
