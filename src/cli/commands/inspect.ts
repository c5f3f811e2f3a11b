// `belay inspect`: says what state a session is in, and what `resume` would do.

import { buildAgent } from '../../app/launch.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { BelayError, RESUME_IN_PROGRAM } from '../../core/errors.ts';
import { outsideCommandOf } from '../../core/ports/outside-agent.ts';
import type { Inspection, NextAction } from '../../core/run-events.ts';
import { escapeControls } from '../../util/text.ts';
import { connectFleet } from '../fleet.ts';
import { belayCommand, describePause, describeSteps, type NextStep, resumeStep, stepsOfPause } from '../next-steps.ts';
import { line, STATE_COLOURS, timestamp, usageFacts } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { print, printJson, readerGone } from '../terminal/streams.ts';
import { styleFor } from '../terminal/style.ts';
import { prepareResume } from './resume.ts';

const style = styleFor(process.stdout);

const ACTIONS: Record<NextAction, string> = {
  call_model: 'call the model',
  run_tools: 'run tools',
  verify: 'check the answer',
  await_input: 'wait for you',
  replay: 'replay the outcome',
  refuse: 'refuse',
};

const ON_RESUME = {
  rerun: 'It is safe to repeat, so it will run again.',
  read_back: 'The tool will be asked whether it took effect.',
  report: 'Belay will not run it again. The model is told, and may ask to repeat it.',
};

export async function inspect(flags: Flags, session: string): Promise<number> {
  try {
    return await show(flags, session);
  } catch (error) {
    // A script still learns, in the usual shape, that `resume` would refuse a journal that can't be read.
    if (!flags.json || !(error instanceof BelayError) || error.code !== 'store') throw error;
    printJson({ session, state: 'unreadable', next: { action: 'refuse', reason: error.message }, capture: null });
    throw error;
  }
}

async function show(flags: Flags, session: string): Promise<number> {
  const { place, launch, options } = await prepareResume(flags, session);
  const agent = (await connectFleet(flags, place, launch)) ?? buildAgent(place, launch);
  const isOutside = outsideCommandOf(launch.settings.model) !== undefined;
  if (!flags.watch) {
    const inspection = await agent.inspect(session, options);
    if (flags.json) printJson(inspection);
    else print(describe(inspection, isOutside));
    return inspection.next.action === 'refuse' ? 1 : 0;
  }
  let last = '';
  let refuses = false;
  for await (const inspection of agent.watch(session, { ...options, signal: readerGone })) {
    refuses = inspection.state !== 'running' && inspection.next.action === 'refuse';
    if (flags.json) printJson(inspection);
    else {
      const text = inspection.state === 'running' ? describeBriefly(inspection) : describe(inspection, isOutside);
      if (text !== last) print(`${style.dim(timestamp(Date.now()).slice(11))} ${text}`);
      last = text;
    }
  }
  return refuses ? 1 : 0;
}

function headline({ session, state, run, step }: Inspection): string {
  return `${style.bold(session)}: ${style[STATE_COLOURS[state] ?? 'yellow'](state)} in run ${run}, at step ${step}`;
}

function describeBriefly(inspection: Inspection): string {
  const agents = inspection.agents.map(({ agent, state }) => `${line(agent)} ${state}`);
  return `${headline(inspection)} ${style.dim([...usageFacts(inspection.usage), ...agents].join(' · '))}`;
}

function describe(inspection: Inspection, isOutside: boolean): string {
  const { state, next, usage, inDoubt, agents, request, warnings } = inspection;
  const titled = (title: string, lines: string[]): string[] => (lines.length > 0 ? [style.bold(title), ...lines] : []);
  const isLive = state === 'running';
  const action = isOutside && next.action === 'call_model' ? 'prompt the agent' : ACTIONS[next.action];
  const calls = inDoubt.flatMap(({ tool, args, agent, onResume }) => [
    `  ${agent ? `[${line(agent)}] ` : ''}${line(tool)} ${line(escapeControls(JSON.stringify(args ?? {})), 400)}`,
    ...(isLive ? [] : [`    ${style.dim(ON_RESUME[onResume])}`]),
  ]);
  const sections = [
    [headline(inspection), style.dim(usageFacts(usage).join(' · '))],
    [`${style.bold(`Resume would ${action}.`)} ${next.reason === request?.message ? '' : stripControls(next.reason)}`],
    titled(isLive ? 'Calls under way' : 'Calls in doubt: they began, and never finished', calls),
    titled(
      'Subagents',
      agents.map((child) => `  ${line(child.agent)}: ${child.state} in run ${child.run}`),
    ),
    request ? describePause(request.message, request, style) : [],
    warnings.map((warning) => `${style.yellow('warning:')} ${stripControls(warning)}`),
    describeSteps(stepsFor(inspection), style),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n').trimEnd())
    .join('\n\n');
}

function stepsFor({ session, state, next, request }: Inspection): NextStep[] {
  if (state === 'running') return [{ label: 'To follow it', command: belayCommand('attach', session) }];
  if (next.action === 'refuse') {
    return next.reason.endsWith(RESUME_IN_PROGRAM) ? [] : [resumeStep('Once that is put right', session)];
  }
  if (state === 'failed') return [resumeStep('To try again', session, '--retry')];
  if (state === 'completed') {
    return [
      resumeStep('To see the answer', session),
      { label: 'To see the changes', command: belayCommand('diff', session) },
    ];
  }
  return request?.actions.length ? stepsOfPause(session, request) : [resumeStep('To go on', session)];
}
