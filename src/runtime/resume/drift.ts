// What has changed under a run since it last ran.
import type { Pause } from '../../core/outcome.ts';
import type { Redactor } from '../../core/redaction.ts';
import type { RunState } from '../../core/state.ts';
import { type Capture, fingerprintOf } from '../capture.ts';
import type { Kit } from '../kit.ts';
import { shownPath } from '../result.ts';

/** A run never goes on in another place than it began in. */
export function targetDrift({ takeover: { target: was } }: RunState, { target }: Kit): string[] {
  if (was?.name === target?.name && was?.location === target?.location) return [];
  const describe = (place: typeof was): string => (place ? `the ${place.name} ${place.location}` : 'no target');
  return [`The run worked on ${describe(was)}, and would now work on ${describe(target)}.`];
}

/** Changes to what the pending calls were approved for, or asked about. */
export async function checkpointDrift({ files = {}, tools = {} }: Pause, kit: Kit): Promise<string[]> {
  const paths = Object.keys(files);
  const now = paths.length > 0 ? await kit.target?.fingerprints(paths) : undefined;
  const changedPaths = paths.filter((path) => now?.[path] !== files[path]);
  const changedTools = Object.keys(tools).filter((name) => fingerprintOf(kit.tools.get(name)) !== tools[name]);
  return [
    ...changedPaths.map((path) => `${shownPath(kit.target?.location ?? '', path)} changed during the pause.`),
    ...changedTools.map((name) => toolDrift(name, kit)),
  ];
}

/** Changes that the run can live with, once the model knows of them. */
export async function lesserDrift(capture: Capture, kit: Kit, redactor: Redactor): Promise<string[]> {
  const changed = capture.tools.filter((tool) => fingerprintOf(kit.tools.get(tool.name)) !== fingerprintOf(tool));
  const notes = changed.map(({ name }) => toolDrift(name, kit));
  if (changed.length === 0 && redactor.redact(await kit.system()).toWellFormed() !== capture.instructions) {
    notes.push(
      "The instructions, such as the project's AGENTS.md, were edited. This run keeps those that it began with.",
    );
  }
  return notes;
}

function toolDrift(name: string, { tools }: Kit): string {
  return `The tool ${name} ${tools.has(name) ? 'has a new definition' : 'is gone'}.`;
}
