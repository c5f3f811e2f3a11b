// The chat's current session: starts, resumes or follows each of its runs.

import { existsSync } from 'node:fs';
import type { Agent, Run } from '../../api/options.ts';
import { newSessionName } from '../../api/session-name.ts';
import { sendMessage } from '../../api/steer.ts';
import { stopSession } from '../../app/detached/stop.ts';
import { buildAgent, type Launch, storedSettings } from '../../app/launch.ts';
import { createLauncher, type Launcher } from '../../app/launcher.ts';
import { modelsWithKeys, withModel } from '../../app/model-choice.ts';
import { hasSession, readSession, type StoredRow, type StoreLocation } from '../../app/sessions.ts';
import type { NamedGuards } from '../../app/settings/merge.ts';
import { type Flags, type Settings, validateSettings } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { outsideCommandOf } from '../../core/ports/outside-agent.ts';
import { isPostgres } from '../../core/store-choice.ts';
import { isEmbedded } from '../../models/local/source.ts';
import { PROVIDERS, providerOf } from '../../models/providers.ts';
import { attachedRun } from '../commands/attach.ts';
import { prepareResume, saveAlways } from '../commands/resume.ts';
import { Interrupted } from '../interrupt.ts';
import { dollars, line } from '../terminal/format.ts';
import { printError, printedWarnings, warn } from '../terminal/streams.ts';
import type { InputController } from './input-controller.ts';
import { askForKey, chatPrompter } from './questions.ts';
import { showRun } from './run-view.ts';
import { style } from './text.ts';
import { printSent } from './typed.ts';

const PLAN_MODE = 'plan mode: read-only';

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
  /** Where the session works: the chat's folder, a worktree or a fork's folder. */
  dir: string;
  /** What each `!command` since the last task printed. */
  commandReports: string[] = [];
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
    this.dir = this.launcher.overview().dir;
    this.isPlanning = settings.plan === true;
  }

  /** It holds for every run that the chat starts or resumes, whatever mode that run began in. */
  get isPlanning(): boolean {
    return this.controller.mode === PLAN_MODE;
  }

  set isPlanning(isOn: boolean) {
    this.controller.mode = isOn ? PLAN_MODE : undefined;
  }

  /** The PostgreSQL URL to look for sessions in, or undefined for the two local stores. */
  get database(): string | undefined {
    const { store } = this.launcher.place;
    return isPostgres(store) ? store : undefined;
  }

  async enter(session = newSessionName(), place = this.launcher.place): Promise<void> {
    this.session = session;
    this.place = place;
    this.commandReports = [];
    await this.refresh();
    const dir = this.stored && (await storedSettings(place, session)).dir;
    this.dir = dir && existsSync(dir) ? dir : this.launcher.overview().dir;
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

  async storedRow(): Promise<StoredRow> {
    await this.refresh();
    if (this.stored) return this.stored;
    throw new BelayError('usage', 'Nothing has run in this session yet. /sessions lists the earlier ones.');
  }

  /** Returns the model's name, after asking for its API key if that is missing. Undefined if the user gives none. */
  async readyModel(): Promise<string | undefined> {
    for (;;) {
      const { model, needsKey } = this.launcher.overview();
      if (model && needsKey.length === 0) return model;
      this.controller.say(
        model ? `${line(model)} needs a key.` : 'Belay needs a model: a hosted one, with its key, or a local one.',
      );
      if (!(await this.addKey(needsKey))) break;
    }
    this.controller.say(
      'There is no key yet. /key adds one, and /model local downloads a small model that needs none.',
    );
    return undefined;
  }

  /** Asks for a key, and moves to its provider unless the user has named a model. Returns false if none is given. */
  async addKey(providers: string[]): Promise<boolean> {
    const before = this.launcher.overview().model;
    const provider = await askForKey(this.controller, this.place.home, providers);
    if (!provider) return false;
    await this.launcher.preferProvider(provider);
    const { model } = this.launcher.overview();
    if (model && providerOf(model) !== provider) {
      const own = modelsWithKeys().find((each) => providerOf(each) === provider);
      this.controller.say(`The model is still ${line(model)}. ${style.cyan(`/model ${own}`)} uses the new key.`);
    } else if (model && before && model !== before) {
      this.#chosenModel = model;
      this.controller.say(`The model is now ${style.bold(line(model))}.`);
    }
    return true;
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

  /** Starts a task, or steers the run that another process has. `typed` goes back into the input if neither can be. */
  async send(prompt: string, typed: string): Promise<void> {
    await this.refresh();
    const task = [prompt, ...this.commandReports].join('\n\n');
    if (this.stored?.state === 'running' && (await this.#steer(task))) {
      this.commandReports = [];
      printSent(this.controller.display);
      return this.follow();
    }
    if (!(await this.readyModel())) return this.controller.restoreDraft(typed);
    const { attach: attachments, ...settings } = this.settings;
    const launch = await this.launcher.launchOf(this.stored && { place: this.place, session: this.session });
    await this.#drive({ ...launch, warnings: this.#warnings }, (agent, signal) =>
      agent.run(task, { session: this.session, signal, attachments }),
    );
    // Drops `attach`: attachments go only with the first message that starts a run.
    this.settings = settings;
    this.commandReports = [];
  }

  /** Like `belay resume`: uses the run's stored settings, overridden by the chat's flags. */
  async resume(decision: Flags = {}): Promise<void> {
    const { place, launch, options } = await this.#prepareResume({
      retry: this.stored?.state === 'failed',
      ...decision,
    });
    if (decision.always) this.controller.say(await saveAlways(place, this.session, options));
    await this.#drive(launch, (agent, signal) => agent.resume(this.session, { ...options, signal }));
  }

  /** The agent that the session's last run had, for work on the conversation between runs. */
  async storedAgent(): Promise<Agent> {
    await this.storedRow();
    const { place, launch } = await this.#prepareResume({});
    if (outsideCommandOf(launch.settings.model)) {
      throw new BelayError('usage', 'Another agent runs this session, and keeps its own context.');
    }
    return buildAgent(place, launch);
  }

  /** Shows a run that another process drives. Its questions, messages and Esc work as for the chat's own. */
  async follow(): Promise<void> {
    const { controller, place, session } = this;
    const { target, plan } = await storedSettings(place, session);
    controller.say(style.dim('Another process is running this session.'));
    if (this.isPlanning && !plan) controller.say(style.yellow('That run is not in plan mode, and can make changes.'));
    const [watching, asking] = [new AbortController(), new AbortController()];
    const stop = (): void => {
      // A paused run has nothing to stop but its question.
      asking.abort();
      stopSession(place, session).catch((error) => printError(messageOf(error)));
    };
    const run = attachedRun(place, session, chatPrompter(controller, asking.signal), watching.signal, (text) =>
      controller.say(text),
    );
    try {
      await showRun(controller, {
        run,
        target,
        stop,
        detach: () => watching.abort(),
        send: (text) => this.#steer(text),
      });
    } catch (error) {
      if (!(error instanceof Interrupted)) throw error;
      controller.say(`The run is left as it is. ${style.cyan('/resume')} shows it again.`);
      controller.restoreDraft();
    }
  }

  async #prepareResume(decision: Flags): ReturnType<typeof prepareResume> {
    const flags = { ...this.#flags, trust: false, store: this.place.store, ...decision };
    const { place, launch, options } = await prepareResume(flags, this.session);
    await this.launcher.prepareResume(place, this.session);
    const settings = this.#chosenModel ? withModel(launch.settings, this.#chosenModel) : launch.settings;
    return { place, launch: { ...launch, settings }, options };
  }

  async #drive(launch: Launch, start: (agent: Agent, signal: AbortSignal) => Run): Promise<void> {
    const { controller, place, session } = this;
    const settings = { ...launch.settings, plan: this.isPlanning };
    const agent = buildAgent(place, { ...launch, settings }, chatPrompter(controller));
    const stopper = new AbortController();
    await showRun(controller, {
      run: start(agent, stopper.signal),
      target: settings.target,
      stop: () => stopper.abort(),
      send: (text) => this.#wasTaken(agent.send(session, text)),
    });
  }

  #steer(text: string): Promise<boolean> {
    return this.#wasTaken(sendMessage(this.place, this.session, text));
  }

  /** False if no run was open to take the message. */
  async #wasTaken(sending: Promise<unknown>): Promise<boolean> {
    try {
      await sending;
      return true;
    } catch (error) {
      if ((error instanceof BelayError && error.code === 'refused') || !(await hasSession(this.place, this.session)))
        return false;
      throw error;
    }
  }
}
