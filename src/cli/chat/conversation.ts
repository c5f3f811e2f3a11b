// The chat's current session: starts or resumes each of its runs, and shows the run's events.

import type { Run } from '../../api/options.ts';
import { newSessionName } from '../../api/session-name.ts';
import { buildAgent, withGuards } from '../../app/launch.ts';
import { createLauncher, type Launcher } from '../../app/launcher.ts';
import { hasSession, readSession, type StoredRow, type StoreLocation } from '../../app/sessions.ts';
import type { NamedGuards } from '../../app/settings/merge.ts';
import { type Flags, type Settings, validateSettings } from '../../app/settings/validate.ts';
import { continueInWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import type { AgentEvent, RunResult } from '../../core/run-events.ts';
import { isPostgres } from '../../core/store-choice.ts';
import { isEmbedded } from '../../models/local/source.ts';
import { PROVIDERS, providerOf } from '../../models/providers.ts';
import { prepareResume, saveAlways } from '../commands/resume.ts';
import { describeSteps, type NextStep } from '../next-steps.ts';
import { Activity, closingLine, eventLines, whatChanged, whyNotCompleted } from '../progress/lines.ts';
import { dollars, line } from '../terminal/format.ts';
import { printedWarnings, warn } from '../terminal/streams.ts';
import type { Display } from './display.ts';
import type { InputController } from './input-controller.ts';
import type { ActiveWork } from './panel.ts';
import { askForKey, chatPrompter } from './questions.ts';
import { printReply, StreamingReply } from './reply.ts';
import { style, wrap } from './text.ts';

/** The session that the chat is in, and the settings that its runs get. */
export class ChatSession {
  readonly controller: InputController;
  readonly #flags: Flags;
  readonly #named: NamedGuards;
  readonly #inheritsModel: boolean;
  /** Warnings from loading the settings. Each run is given them, so that they are in its journal and result. */
  readonly #warnings = printedWarnings();
  settings: Settings;
  launcher: Launcher;
  place: StoreLocation;
  session = newSessionName();
  /** Undefined until the session has a run. */
  stored: StoredRow | undefined;
  /** Set by /model. It also overrides the model that a resumed run began with. */
  #chosenModel: string | undefined;

  constructor(controller: InputController, home: string, settings: Settings, named: NamedGuards, flags: Flags) {
    this.#named = named;
    this.controller = controller;
    this.#flags = flags;
    this.#inheritsModel = !settings.model && !settings.baseUrl;
    this.settings = settings;
    this.launcher = createLauncher(home, settings, named, { warn, warnings: printedWarnings() });
    this.place = this.launcher.place;
  }

  /** The PostgreSQL URL to look for sessions in, or undefined for the two local stores. */
  get database(): string | undefined {
    const { store } = this.launcher.place;
    return isPostgres(store) ? store : undefined;
  }

  async enter(session = newSessionName(), place = this.launcher.place): Promise<void> {
    this.session = session;
    this.place = place;
    await this.refresh();
  }

  /** Reads the session again, as another process may have added to it. */
  async refresh(): Promise<void> {
    this.stored = undefined;
    if (await hasSession(this.place, this.session)) this.stored = await readSession(this.place, this.session);
    const cost = this.stored?.usage.costUsd;
    const facts = [this.launcher.overview().model ?? 'no model yet', cost ? dollars(cost) : [], this.session];
    this.controller.footer = line(facts.flat().join(' · '));
    this.controller.display.refresh();
  }

  /** Returns the model's name, after asking for its API key if that is missing. Undefined if the user gives none. */
  async readyModel(): Promise<string | undefined> {
    for (;;) {
      const { model, needsKey } = this.launcher.overview();
      if (model && needsKey.length === 0) return model;
      this.controller.say(
        model ? `${line(model)} needs a key.` : 'Belay needs a model: a hosted one, with its key, or a local one.',
      );
      if (!(await askForKey(this.controller, this.place.home, needsKey))) break;
    }
    this.controller.say(
      'There is no key yet. /key adds one, and /model local downloads a small model that needs none.',
    );
    return undefined;
  }

  chooseModel(model: string): void {
    validateSettings({ model }, () => 'The model');
    const providers = Object.keys({ ...PROVIDERS, ...this.settings.providers });
    if (!providers.includes(providerOf(model)) && !isEmbedded(model)) {
      throw new BelayError('usage', `Name a model as provider/id. The providers are ${providers.join(', ')}, local.`);
    }
    this.#applySettings(withModel(this.settings, model));
    this.#chosenModel = model;
  }

  /**
   * Uses a reopened session's model, unless the user has named one. Otherwise a conversation with a local model could be
   * sent to the default hosted one.
   */
  inheritModel({ model, baseUrl }: Settings): void {
    if (this.#chosenModel || !this.#inheritsModel) return;
    const { baseUrl: _, ...settings } = this.settings;
    this.#applySettings({ ...settings, model, ...(baseUrl && { baseUrl }) });
  }

  #applySettings(settings: Settings): void {
    this.launcher = createLauncher(this.place.home, settings, this.#named, { warn, warnings: printedWarnings() });
    this.settings = settings;
  }

  async send(prompt: string, model: string): Promise<void> {
    const { attach: attachments, ...settings } = this.settings;
    const continued = this.stored && { place: this.place, session: this.session };
    const launch = await withGuards(
      { settings: { ...settings, model }, asks: true, warnings: this.#warnings },
      this.#named,
      continued,
    );
    const agent = buildAgent(
      this.place,
      continued ? await continueInWorktree(continued, launch, { warn }) : launch,
      chatPrompter(this.controller),
    );
    await this.#show(settings, (signal) => agent.run(prompt, { session: this.session, signal, attachments }));
    // Drops `attach`: attachments go only with the first message that starts a run.
    this.settings = settings;
  }

  /** Like `belay resume`: uses the run's stored settings, overridden by the chat's flags. */
  async resume(decision: Flags = {}): Promise<void> {
    const retry = this.stored?.state === 'failed';
    const flags = { ...this.#flags, trust: false, store: this.place.store, retry, ...decision };
    const { place, launch, options } = await prepareResume(flags, this.session);
    await this.launcher.prepareResume(place, this.session);
    if (decision.always) this.controller.say(await saveAlways(place, this.session, options));
    const settings = this.#chosenModel ? withModel(launch.settings, this.#chosenModel) : launch.settings;
    const agent = buildAgent(place, { ...launch, settings }, chatPrompter(this.controller));
    await this.#show(settings, (signal) => agent.resume(this.session, { ...options, signal }));
  }

  async #show({ target }: Settings, start: (signal: AbortSignal) => Run): Promise<void> {
    const { outcome } = await showRun(this.controller, target, start);
    if (outcome !== 'completed') this.controller.restoreDraft();
  }
}

/** Changing provider drops `baseUrl`, so that one provider's server is never sent another provider's key. */
function withModel({ baseUrl, ...settings }: Settings, model: string): Settings & { model: string } {
  const keepsServer = baseUrl && (!settings.model || providerOf(settings.model) === providerOf(model));
  return { ...settings, model, ...(keepsServer && { baseUrl }) };
}

/** Starts a run and shows it, from its first event to its closing line. */
async function showRun(
  controller: InputController,
  target: string | undefined,
  start: (signal: AbortSignal) => Run,
): Promise<RunResult> {
  const startedAt = performance.now();
  const { display } = controller;
  const stopper = new AbortController();
  const activity = new Activity();
  const transcript = new Transcript(display);
  const work: ActiveWork = {
    status: () => (stopper.signal.aborted ? 'Stopping' : activity.describe()),
    rows: () => transcript.reply?.rows() ?? [],
    outputRows: (columns) => activity.outputRows(style, columns),
    stop: () => stopper.abort(),
  };
  if (controller.left.aborted) stopper.abort();
  const result = await controller.during(work, async () => {
    const run = start(stopper.signal);
    for await (const event of run) {
      if (event.type === 'result') continue;
      activity.see(event);
      transcript.show(event);
    }
    return run.result;
  });

  transcript.end(result);
  controller.say(...whatChanged(result, target, style, display.columns, '/diff, /undo'));
  if (result.outcome !== 'completed') {
    controller.say(...whyNotCompleted(result, style));
    controller.say(...describeSteps(nextSteps(result), style));
  }
  controller.say(closingLine(result, performance.now() - startedAt, style, display.columns));
  return result;
}

/** The slash commands that continue a run which didn't complete. */
function nextSteps({ outcome, request }: RunResult): NextStep[] {
  const offered = (request?.actions ?? []).map(({ label, resume: { approve, always, deny, answer = '' } }) => ({
    label,
    command: `/resume ${always ? '--always' : approve ? '--approve' : deny ? '--deny' : line(answer, 1000)}`.trim(),
  }));
  const newKey = request?.kind === 'credentials' ? [{ label: 'To give another key', command: '/key' }] : [];
  const plainStep = { label: outcome === 'failed' ? 'To try again' : 'To go on', command: '/resume' };
  return [...newKey, ...(offered.length > 0 ? offered : [plainStep])];
}

/** Prints one run's events: the model's text as Markdown, and everything else as progress lines. */
class Transcript {
  readonly #display: Display;
  reply: StreamingReply | undefined;
  #hasStreamedText = false;
  /** Whether the last thing printed was prose, so that the next progress line needs a blank row before it. */
  #followsText = true;

  constructor(display: Display) {
    this.#display = display;
  }

  show(event: AgentEvent): void {
    if (!event.agent) this.#updateReply(event);
    const { columns } = this.#display;
    const rows = eventLines(event, style, columns).flatMap((row) => wrap(row, columns));
    if (rows.length === 0) return;
    if (this.#followsText) this.#display.gap();
    this.#followsText = false;
    this.#display.print(rows);
  }

  end({ text }: RunResult): void {
    this.reply?.finish();
    // An answer that was journaled before a crash isn't streamed again, so it has yet to be printed.
    if (!this.#hasStreamedText) printReply(this.#display, text);
  }

  #updateReply(event: AgentEvent): void {
    switch (event.type) {
      case 'text_delta':
        this.reply ??= new StreamingReply(this.#display);
        this.reply.add(event.text);
        this.#hasStreamedText = true;
        break;
      case 'step_end':
        this.reply?.finish();
        this.#closeReply();
        break;
      case 'step_start':
        this.#hasStreamedText = false;
        this.#discardReply();
        break;
      case 'recovery':
        this.#discardReply();
        break;
      case 'run_start':
      case 'run_end':
      case 'download':
      case 'reasoning_delta':
      case 'partial_output':
      case 'tool_start':
      case 'tool_output':
      case 'tool_end':
      case 'compaction':
      case 'damage':
      case 'check_start':
      case 'stop_blocked':
      case 'warning':
        break;
      default:
        event satisfies never;
    }
  }

  #discardReply(): void {
    if (this.reply?.hasPrinted) {
      const notice = style.yellow('✗ The reply above broke off, and is discarded.');
      this.#display.print(['', ...wrap(notice, this.#display.columns)]);
    }
    this.#closeReply();
  }

  #closeReply(): void {
    this.#followsText ||= this.reply?.hasPrinted === true;
    this.reply = undefined;
  }
}
