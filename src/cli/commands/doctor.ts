// `belay doctor`: runs the checks in `app/doctor`, and prints what they found.

import { realpathSync, statSync } from 'node:fs';
import manifest from '../../../package.json' with { type: 'json' };
import { defaultHome } from '../../api/home.ts';
import { processRedactor } from '../../api/services.ts';
import type { LiveReport } from '../../app/doctor/live.ts';
import { diagnoseModels, mainModelOf, modelFor } from '../../app/doctor/models.ts';
import { diagnoseSandbox } from '../../app/doctor/sandbox.ts';
import { type Diagnostic, diagnoseCheckers, diagnoseKnowledge, diagnoseStore } from '../../app/doctor/setup.ts';
import { targetOf } from '../../app/launch.ts';
import { loadSettings } from '../../app/settings/load.ts';
import { withAbsolutePaths } from '../../app/settings/merge.ts';
import { type Flags, type Settings, settingsOfFlags } from '../../app/settings/validate.ts';
import { messageOf } from '../../core/errors.ts';
import { sanitize } from '../../core/redaction.ts';
import { secretsOfProviders } from '../../models/custom-providers.ts';
import { KEY_VARIABLES } from '../../models/providers.ts';
import { diagnoseServers } from '../../tools/mcp/servers.ts';
import { pluralize } from '../../util/text.ts';
import { dollars, indent } from '../terminal/format.ts';
import { stripControls } from '../terminal/sanitize.ts';
import { note, print, printJson } from '../terminal/streams.ts';
import { styleFor } from '../terminal/style.ts';

const COLOURS = { ok: 'green', warning: 'yellow', broken: 'red' } as const;
const MARGIN = ' '.repeat(19);
const VERSIONS = {
  belay: manifest.version,
  node: process.versions.node,
  system: `${process.platform} ${process.arch}`,
};

export async function doctor(flags: Flags): Promise<number> {
  const home = defaultHome(process.env);
  const { settings, dir, findings: settingsFindings } = await diagnoseSettings(home, settingsOfFlags(flags));
  const others = await Promise.all([
    settings ? diagnoseModels(settings) : [],
    diagnoseStore({ home, store: settings?.store ?? 'sqlite' }),
    settings ? diagnoseSandbox(home, dir, settings) : [],
    diagnoseCheckers(dir, settings?.checkers),
    diagnoseMcpServers(home, dir, settings ?? {}),
    diagnoseKnowledge({ home, dir, knowledge: targetOf({ target: settings?.target }).knowledge }),
  ]);
  const live = flags.live && settings ? await runLive(settings) : undefined;
  const { findings, report } = sanitize(
    { findings: [...settingsFindings, ...others.flat(), ...(live?.findings ?? [])], report: live?.report },
    processRedactor(secretsOfProviders(settings?.providers, process.env).values),
  );
  const broken = findings.filter(({ state }) => state === 'broken').length;
  if (flags.json) printJson({ ok: broken === 0, findings, report: report && { ...VERSIONS, ...report } });
  else {
    print(...findings.flatMap(describe), '', broken ? `${pluralize(broken, 'thing')} to mend.` : 'Belay is ready.');
    if (report) print('', ...describeReport(report, findings).map(stripControls));
  }
  return broken ? 1 : 0;
}

/** Gives no `settings` if they are invalid. Their models and servers are then unknown, so none is contacted. */
async function diagnoseSettings(
  home: string,
  given: Settings,
): Promise<{ settings?: Settings; dir: string; findings: Diagnostic[] }> {
  const findings: Diagnostic[] = [];
  const warn = (message: string): void => {
    const [problem = '', ...advice] = message.split('\n');
    const state = problem.endsWith('skipped.') ? 'broken' : 'warning';
    findings.push({ area: 'settings', state, message: problem, cure: advice.join(' ') || 'Mend it, or remove it.' });
  };
  try {
    const { settings } = await loadSettings(home, given, { trust: 'ignore', warn });
    const dir = realpathSync.native(settings.dir ?? '.');
    if (!statSync(dir).isDirectory()) throw new Error(`The workspace ${dir} is not a folder.`);
    if (findings.length === 0) findings.push({ area: 'settings', state: 'ok', message: `Those for ${dir} are sound.` });
    return { settings, dir, findings };
  } catch (error) {
    const cure = 'Mend that and run this again. Until then no run starts, and models and servers go unchecked.';
    findings.push({ area: 'settings', state: 'broken', message: messageOf(error), cure });
    return { dir: withAbsolutePaths(given, process.cwd()).dir ?? process.cwd(), findings };
  }
}

async function runLive(settings: Settings): Promise<{ findings: Diagnostic[]; report?: LiveReport }> {
  const name = mainModelOf(settings);
  const skipped = (cure: string): { findings: Diagnostic[] } => ({
    findings: [{ area: 'live', state: 'broken', message: 'No run was made.', cure }],
  });
  if (!name) return skipped('Name a model, or set a key.');
  try {
    const model = await modelFor(name, settings);
    if (model.prepare) return skipped('--live tries a model server. Name one with --model.');
    note(stripControls(`Making a short run on ${model.name}, which its provider will bill.`));
    const { baseUrl, providers, prices, effort, thinkingBudget, contextWindow, stallTimeout } = settings;
    const { diagnoseLive } = await import('../../app/doctor/live.ts');
    return await diagnoseLive(model, {
      baseUrl,
      providers,
      prices,
      effort,
      thinkingBudget,
      contextWindow,
      stallTimeout,
    });
  } catch (error) {
    return skipped(messageOf(error));
  }
}

async function diagnoseMcpServers(
  home: string,
  dir: string,
  { mcpServers = {}, passEnv = [], providers }: Settings,
): Promise<Diagnostic[]> {
  const secretVariables = [...KEY_VARIABLES, ...secretsOfProviders(providers, process.env).variables];
  const diagnoses = await diagnoseServers(mcpServers, { home, dir, secretVariables, passEnv });
  if (diagnoses.length === 0) return [{ area: 'servers', state: 'ok', message: 'No MCP server is in use.' }];
  return diagnoses.map(({ name, state, tools, problems }): Diagnostic => {
    const status = { ok: `offers ${pluralize(tools, 'tool')}`, disabled: 'is disabled', failed: "can't be used" }[
      state
    ];
    const message = [`${name} ${status}.`, ...problems].join('\n');
    if (state !== 'failed' && problems.length === 0) return { area: 'servers', state: 'ok', message };
    const cure = `Mend the server, or its entry under "mcpServers". "disabled": true leaves it out.`;
    return { area: 'servers', state: state === 'failed' ? 'broken' : 'warning', message, cure };
  });
}

function describe({ area, state, message, cure }: Diagnostic): string[] {
  const style = styleFor(process.stdout);
  const [first = '', ...rest] = indent(stripControls(message), MARGIN);
  const advice = cure ? indent(`Cure: ${stripControls(cure)}`, MARGIN) : [];
  return [`${style[COLOURS[state]](state.padEnd(9))}${area.padEnd(10)}${first.trimStart()}`, ...rest, ...advice];
}

function describeReport({ model, outcome, steps, failures, usage }: LiveReport, findings: Diagnostic[]): string[] {
  const stepLines = steps.map(
    (step, at) =>
      `Step ${at + 1}: ${step.inputTokens} tokens in (cache: ${step.cacheReadTokens} read, ${step.cacheWriteTokens} written), ` +
      `${step.outputTokens} out, ${pluralize(step.calls, 'call')}, ${step.reasoning ? 'with' : 'no'} reasoning`,
  );
  return [
    'You can paste this into a bug report. Keys, addresses and your own files are not in it.',
    '```',
    `Belay ${VERSIONS.belay}, Node ${VERSIONS.node}, ${VERSIONS.system}`,
    `${model}: ${outcome}, ${usage.costUsd === null ? 'cost unknown' : dollars(usage.costUsd)}`,
    ...findings.filter(({ area }) => area === 'live').map(({ state, message }) => `${state}: ${message}`),
    ...stepLines,
    ...failures.map((failure) => `Failure: ${failure}`),
    '```',
  ];
}
