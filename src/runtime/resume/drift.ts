// Drift: changes to a run's target, files, tools or instructions while it wasn't running.
import { FORMAT } from '../../core/events.ts';
import type { Pause } from '../../core/outcome.ts';
import type { Tool } from '../../core/ports/tool.ts';
import { sanitize } from '../../core/redaction.ts';
import type { RunState } from '../../core/state.ts';
import { type Capture, fingerprintOf } from '../capture.ts';
import type { Invocation } from '../config.ts';
import type { AgentResources } from '../resources.ts';
import { shownPath } from '../result.ts';

/** A run may only continue on the target that it began on. */
export function targetDrift({ ownership: { target: was } }: RunState, { target }: AgentResources): string[] {
  if (was?.name === target?.name && was?.location === target?.location) return [];
  const describe = (place: typeof was): string => (place ? `the ${place.name} ${place.location}` : 'no target');
  return [`The run worked on ${describe(was)}, and would now work on ${describe(target)}.`];
}

/** Changes to the files and tools that the paused calls would use. */
export async function checkpointDrift({ files = {}, tools = {} }: Pause, resources: AgentResources): Promise<string[]> {
  const paths = Object.keys(files);
  const now = paths.length > 0 ? await resources.target?.fingerprints(paths, files) : undefined;
  const changedPaths = paths.filter((path) => now?.[path] !== files[path]);
  const changedTools = Object.keys(tools).filter((name) => hasDrifted(resources.tools.get(name), tools[name]));
  return [
    ...changedPaths.map((path) => `${shownPath(resources.target?.location ?? '', path)} changed during the pause.`),
    ...changedTools.map((name) => toolDrift(name, resources)),
  ];
}

/** Changes that don't block a resume. The user and the model are told of them. */
export async function minorDrift(
  capture: Capture,
  resources: AgentResources,
  { config, services }: Invocation,
): Promise<string[]> {
  const changed = capture.tools.filter((tool) => hasDrifted(resources.tools.get(tool.name), fingerprintOf(tool)));
  if (changed.length > 0) return changed.map(({ name }) => toolDrift(name, resources));

  const [was, now] = [capture.instructions, sanitize(await resources.system(), services.redactor)];
  // Belay's own wording differs between formats, so across them only what users wrote is compared.
  const isSame =
    capture.format === FORMAT
      ? was === now
      : projectInstructionsIn(was) === projectInstructionsIn(now) &&
        `${was}\n\n`.includes(`${sanitize(config.instructions ?? '', services.redactor)}\n\n`);
  if (isSame) return [];
  return ["The instructions, such as the project's AGENTS.md, were edited. This run keeps those that it began with."];
}

/** A built-in tool has drifted only if it is gone: an upgrade may reword it, but it still does the same job. */
function hasDrifted(tool: Tool | undefined, fingerprint: string | undefined): boolean {
  return (!tool || tool.external === true) && fingerprintOf(tool) !== fingerprint;
}

function projectInstructionsIn(prompt: string): string {
  return prompt.match(/^<project-instructions>$.*?^<\/project-instructions>$/gms)?.join('\n') ?? '';
}

function toolDrift(name: string, { tools }: AgentResources): string {
  return `The tool ${name} ${tools.has(name) ? 'has a new definition' : 'is gone'}.`;
}
