import { ToolError } from '../../../core/errors.ts';
import type { BatchedCall } from '../../../core/ports/target.ts';
import type { Assessment, Tool } from '../../../core/ports/tool.ts';
import { inputOf } from '../../../core/schema.ts';
import type { BridgeClient } from '../client.ts';
import { withoutRoot } from '../history.ts';
import { bridgeOutput, outputOfError } from '../outputs.ts';
import type { BridgeCall, BridgeStep } from '../wire.ts';
import { CHANGES } from './changes.ts';
import type { BridgeToolDefinition } from './define.ts';
import { macroTool } from './macro.ts';
import { READS } from './reads.ts';

type Input = Record<string, unknown>;

const DEFINITIONS = new Map([...READS, ...CHANGES, macroTool].map((each) => [`td_${each.name}`, each]));

/** TouchDesigner runs expressions and DATs, so an edit could do all that td_exec_python does. These are the signs. */
const REACHES_OUT =
  /\bimport\b(?! math\b)|(?<![.\w])(?:exec|eval|compile|open|getattr|globals)\s*\(|\brun\s*\(|__(?!init__)[a-z]+__|\b(?:os|sys|subprocess|mod)\.|\bproject\.(?:save|load|quit)\b|\bsyncfile\b/;

export function toolsFor(ask: BridgeClient): Tool[] {
  return [...DEFINITIONS].map(
    ([name, definition]): Tool<Input> => ({
      name,
      description: definition.description,
      readOnly: definition.kind === 'read',
      batched: true,
      modelSettlesDoubt: definition.kind === 'edit',
      ...inputOf(definition.input),
      assess: (input) => assess(definition, input),
      // Only a batch of reads gets here: a change goes through the transaction, and the bridge reads nothing else.
      async run(input, { signal }) {
        const calls = [bridgeCallOf({ id: name, tool: name, input })];
        const answer = ask('read', { calls }, signal).then(({ results }) => bridgeOutput(results[name]));
        return (await answer.catch(outputOfError)) ?? outputOfError(new ToolError('The bridge gave no result.'));
      },
    }),
  );
}

export function isRead({ tool }: BatchedCall): boolean {
  return DEFINITIONS.get(tool)?.kind === 'read';
}

export function bridgeCallOf({ id, tool, input }: BatchedCall): BridgeCall {
  const given = input as Input;
  return {
    id,
    steps: stepsOf(DEFINITIONS.get(tool) as BridgeToolDefinition, given),
    allowErrors: given.allow_errors === true,
  };
}

function stepsOf({ name, steps }: BridgeToolDefinition, input: Input): BridgeStep[] {
  const { allow_errors: _allowErrors, ...args } = input;
  return steps?.(input) ?? [{ action: name, args }];
}

function assess(definition: BridgeToolDefinition, input: Input): Assessment {
  const words = [input.source, input.path, input.target, input.to, input.type, input.name, input.query];
  const summary = words.filter(Boolean).join(' ');
  if (definition.kind === 'read') return { effect: 'read', summary };
  if (definition.kind === 'action') return { effect: 'once', summary, ...definition.assess?.(input) };

  const touched = stepsOf(definition, input).map(({ args }) => (args as Input).path ?? (args as Input).target);
  const paths = [...new Set(touched.map((path) => withoutRoot(String(path))))];
  const suspect = textsIn([input.text, input.rows, input.params, input.options]).filter((text) =>
    REACHES_OUT.test(text),
  );
  return {
    effect: 'once',
    summary,
    edits: { paths, allowErrors: input.allow_errors === true },
    ...(suspect.length > 0 && { needsApproval: true, preview: suspect.join('\n') }),
    ...definition.assess?.(input),
  };
}

/** Every string in a value, keys included. */
function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.entries(value).flat().flatMap(textsIn) : [];
}
