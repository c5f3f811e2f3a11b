// Macros: ready-made networks that one tool call builds inside a new COMP. In a macro's steps, `{path}` stands for that
// COMP and `{name}` for the option of that name.

import { z } from 'zod';
import { ToolError } from '../core/errors.ts';
import { isRecord, type Json } from '../util/json.ts';
import { allowErrors, defineBridgeTool, name, path } from './define-tool.ts';
import type { BridgeCall, BridgeStep } from './protocol.ts';

interface Macro {
  summary: string;
  /** Each option's default. An option whose default is null is required. */
  options: Record<string, string | number | null>;
  steps: BridgeStep[];
}

type Params = Record<string, Json>;

const node = (name: string, type: string, inputs: string[] = [], params: Params = {}): BridgeStep => ({
  action: 'create_node',
  args: { path: `{path}/${name}`, type, inputs: inputs.map((input) => `{path}/${input}`), params },
});
const set = (path: string, params: Params): BridgeStep => ({ action: 'set_params', args: { path, params } });
const code = (name: string, language: string, text: string): BridgeStep => ({
  action: 'set_content',
  args: { path: `{path}/${name}`, language, text },
});

/** The end of a chain of TOPs, which the COMP's tile then shows. */
const output = (input: string): BridgeStep[] => [node('out', 'outTOP', [input]), set('{path}', { opviewer: './out' })];
/** TouchDesigner cooks only what is on screen. A Cache TOP can pull its input in every frame regardless. */
const keepCooking = (input: string, when: Json): BridgeStep =>
  node('keep_cooking', 'cacheTOP', [input], { cachesize: 1, alwayscook: when });

const MOUSE_SHADER = `uniform vec2 uMouse;
out vec4 fragColor;

void main() {
  float glow = 1.0 - smoothstep(0.0, {radius}, distance(vUV.st, uMouse * 0.5 + 0.5));
  fragColor = TDOutputSwizzle(vec4(glow * vec3(vUV.st, 1.0), 1.0));
}
`;

const EXTENSION = `class {class}:
    """Members that begin with a capital are promoted to the COMP."""

    def __init__(self, ownerComp):
        self.ownerComp = ownerComp
`;

const MACROS = {
  feedback_loop: {
    summary: 'trails behind a moving circle, shown in `out`. Wire another TOP to `source` to trail that',
    options: { opacity: 0.9 },
    steps: [
      node('circle', 'circleTOP', [], {
        radiusx: 0.1,
        radiusy: 0.1,
        centerx: { expr: 'math.sin(absTime.seconds) / 3' },
      }),
      node('source', 'nullTOP', ['circle']),
      node('feedback', 'feedbackTOP', ['source']),
      node('fade', 'levelTOP', ['feedback'], { opacity: '{opacity}' }),
      node('over', 'overTOP', ['source', 'fade']),
      set('{path}/feedback', { top: 'over' }),
      ...output('over'),
      keepCooking('over', true),
    ],
  },
  audio_reactive_noise: {
    summary: "noise that follows the microphone's loudness, shown in `out`",
    options: { gain: 4, lag: 0.1 },
    steps: [
      node('audio', 'audiodeviceinCHOP'),
      node('loudness', 'analyzeCHOP', ['audio'], { function: 'rmspower' }),
      node('smooth', 'lagCHOP', ['loudness'], { lag1: '{lag}', lag2: '{lag}' }),
      node('gain', 'mathCHOP', ['smooth'], { gain: '{gain}' }),
      node('level', 'nullCHOP', ['gain']),
      node('noise', 'noiseTOP', [], { amp: { expr: "op('level')[0]" } }),
      ...output('noise'),
    ],
  },
  mouse_glsl: {
    summary: 'a glow that follows the mouse, shown in `out`. The shader is in `shader_pixel`',
    options: { radius: 0.3 },
    steps: [
      // By default the vertical range depends on the monitor's aspect ratio. The shader expects -1 to 1.
      node('mouse', 'mouseinCHOP', [], { output: 'normal' }),
      node('position', 'nullCHOP', ['mouse']),
      node('shader', 'glslTOP', [], {
        vec0name: 'uMouse',
        vec0valuex: { expr: "op('position')['tx']" },
        vec0valuey: { expr: "op('position')['ty']" },
      }),
      code('shader_pixel', 'glsl', MOUSE_SHADER),
      ...output('shader'),
    ],
  },
  movie_recording: {
    summary: 'a recorder for the TOP `source`, left off. Set `record` on `recorder` to start and stop',
    options: { source: null, file: 'recording.mov', codec: 'mjpa', fps: 60, width: 1280, height: 720 },
    steps: [
      node('source', 'selectTOP', [], { top: '{source}' }),
      node('fit', 'fitTOP', ['source'], {
        outputresolution: 'custom',
        resolutionw: '{width}',
        resolutionh: '{height}',
      }),
      node('recorder', 'moviefileoutTOP', ['fit'], {
        type: 'movie',
        videocodec: '{codec}',
        file: '{file}',
        fps: '{fps}',
      }),
      keepCooking('recorder', { expr: "op('recorder').par.record.eval()" }),
    ],
  },
  dmx_rig: {
    summary: 'a dimmer and three colours (0 to 255) in `levels`, into the Art-Net output `dmx`, left off',
    options: { address: '127.0.0.1', universe: 0 },
    steps: [
      node('levels', 'constantCHOP', [], {
        const0name: 'dimmer',
        const1name: 'red',
        const2name: 'green',
        const3name: 'blue',
      }),
      // The output is switched off before it is wired, so that it never sends anything.
      node('dmx', 'dmxoutCHOP', [], {
        active: false,
        interface: 'artnet',
        netaddress: '{address}',
        universe: '{universe}',
      }),
      { action: 'connect_nodes', args: { source: '{path}/levels', target: '{path}/dmx' } },
    ],
  },
  midi_binding: {
    summary: 'a mapped MIDI slider (s1, s2, …) drives `parameter` of the operator `target`, from `low` to `high`',
    options: { target: null, parameter: null, control: 's1', low: 0, high: 1 },
    steps: [
      node('midi', 'midiinmapCHOP'),
      node('control', 'selectCHOP', ['midi'], { channames: '{control}' }),
      node('range', 'mathCHOP', ['control'], { fromrange1: 0, fromrange2: 1, torange1: '{low}', torange2: '{high}' }),
      node('value', 'nullCHOP', ['range']),
      set('{target}', { '{parameter}': { expr: "op('{path}/value')[0] if op('{path}/value').numChans else {low}" } }),
    ],
  },
  fbx_import: {
    summary:
      "an FBX file with a camera and a light, shown in `out`. It ends in a pulse, so its batch can't be reverted",
    options: { file: null },
    steps: [
      node('model', 'fbxCOMP', [], { file: '{file}' }),
      node('camera', 'cameraCOMP', [], { tz: 5 }),
      node('light', 'lightCOMP'),
      node('render', 'renderTOP', [], { geometry: 'model', camera: 'camera', lights: 'light' }),
      ...output('render'),
      { action: 'pulse_param', args: { path: '{path}/model', name: 'imp' } },
    ],
  },
  extension_comp: {
    summary: 'a COMP with a promoted Python extension, whose class is in the DAT of the same name',
    options: { class: 'Main' },
    steps: [
      node('{class}', 'textDAT'),
      code('{class}', 'python', EXTENSION),
      set('{path}', { ext0object: "op('./{class}').module.{class}(me)", ext0promote: true }),
    ],
  },
} satisfies Record<string, Macro>;

type Name = keyof typeof MACROS;
type Values = Record<string, string | number>;

const NAMES = Object.keys(MACROS) as [Name, ...Name[]];

/** Schemas for the options that end up in a path or in code, where arbitrary text would be unsafe. */
const OPTION_SCHEMAS: Record<string, z.ZodString> = { source: path, target: path, parameter: name, class: name };

export const macroTool = defineBridgeTool({
  name: 'macro',
  description: [
    'Build a known network inside a new COMP at `path`, all or nothing. The macros, with their options:',
    ...NAMES.map((each) => `- ${each} (${formatOptions(MACROS[each])}): ${MACROS[each].summary}.`),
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

/** A call of each macro inside a scratch COMP, for `belay td doctor`. Some use operators that the first one builds. */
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
      throw new ToolError(`The option ${option} ${problem}. ${macro} takes: ${formatOptions(MACROS[macro])}.`);
  }
  const all = [{ action: 'create_node', args: { path: '{path}', type: 'baseCOMP' } }, ...steps];
  return fill(all, { ...(values as Values), path: comp }) as BridgeStep[];
}

function problemWith(option: string, value: unknown, defaultValue: unknown): string | undefined {
  if (defaultValue === undefined) return 'is unknown';
  if (value === null) return 'is missing';
  if (typeof value !== typeof (defaultValue ?? '')) return `must be a ${typeof (defaultValue ?? '')}`;
  return OPTION_SCHEMAS[option]?.safeParse(value).error?.issues[0]?.message;
}

/** Replaces placeholders. One that is a whole string keeps its value's type, so a number stays a number. */
function fill(template: unknown, values: Values): unknown {
  if (Array.isArray(template)) return template.map((item) => fill(item, values));
  if (isRecord(template)) return Object.fromEntries(fill(Object.entries(template), values) as [string, unknown][]);
  if (typeof template !== 'string') return template;
  const alone = /^\{(\w+)\}$/.exec(template)?.[1];
  return alone ? values[alone] : template.replace(/\{(\w+)\}/g, (_, option: string) => String(values[option]));
}

function formatOptions({ options }: Macro): string {
  const formatted = Object.entries(options).map(([option, defaultValue]) =>
    defaultValue === null ? option : `${option}=${defaultValue}`,
  );
  return formatted.join(', ');
}
