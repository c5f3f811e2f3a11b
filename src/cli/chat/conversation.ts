import { newSessionName } from '../../api/session-name.ts';
import { hasSession, readSession, type SessionRow, type StoreLocation } from '../../api/sessions.ts';
import type { Run } from '../../api/types.ts';
import { BelayError } from '../../core/errors.ts';
import { isPostgres } from '../../core/store-choice.ts';
import { isEmbedded } from '../../models/local/source.ts';
import { PROVIDERS, providerOf } from '../../models/providers.ts';
import type { Launcher } from '../../server/launcher.ts';
import { prepareResume } from '../continuation.ts';
import { buildAgent, withGuards } from '../launch.ts';
import { createLauncher } from '../launcher.ts';
import type { NamedGuards } from '../settings/kept.ts';
import type { Settings } from '../settings/table.ts';
import { type Flags, validateSettings } from '../settings/validate.ts';
import { dollars, line } from '../terminal/format.ts';
import { printedWarnings } from '../terminal/streams.ts';
import type { InputController } from './desk.ts';
import { askForKey } from './key.ts';
import { chatPrompter } from './questions.ts';
import { showRun } from './turn.ts';

/** The session that the chat is in, and the settings that its runs get. */
export class ChatSession {
  readonly controller: InputController;
  readonly #flags: Flags;
  readonly #named: NamedGuards;
  readonly #inheritsModel: boolean;
  /** What loading the settings warned of. */
  readonly #warnings = printedWarnings();
  settings: Settings;
  launcher: Launcher;
  place: StoreLocation;
  session = newSessionName();
  /** Undefined until the session has a run. */
  stored: SessionRow | undefined;
  /** Set by /model. It holds for a resumed run too. */
  #chosenModel: string | undefined;

  constructor(controller: InputController, home: string, settings: Settings, named: NamedGuards, flags: Flags) {
    this.#named = named;
    this.controller = controller;
    this.#flags = flags;
    this.#inheritsModel = !settings.model && !settings.baseUrl;
    this.settings = settings;
    this.launcher = createLauncher(home, settings, named);
    this.place = this.launcher.place;
  }

  /** The store to look for sessions in. Undefined stands for the local ones. */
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

  /** The model, once it has a key. Undefined where the person gives none. */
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
    this.#use(withModel(this.settings, model));
    this.#chosenModel = model;
  }

  /** Where the person has named no model, a session goes on with its own: a local one must not move to a hosted one. */
  inheritModel({ model, baseUrl }: Settings): void {
    if (this.#chosenModel || !this.#inheritsModel) return;
    const { baseUrl: _, ...settings } = this.settings;
    this.#use({ ...settings, model, ...(baseUrl && { baseUrl }) });
  }

  #use(settings: Settings): void {
    this.launcher = createLauncher(this.place.home, settings, this.#named);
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
    const agent = buildAgent(this.place, launch, chatPrompter(this.controller));
    await this.#show(settings, (signal) => agent.run(prompt, { session: this.session, signal, attachments }));
    // They go with the first message that starts a run, and with no later one.
    this.settings = settings;
  }

  /** As `belay resume` does it: with the run's own settings, then the flags. */
  async resume(words: Flags = {}): Promise<void> {
    const retry = this.stored?.state === 'failed';
    const flags = { ...this.#flags, trust: false, store: this.place.store, retry, ...words };
    const { place, launch, options } = await prepareResume(flags, this.session);
    const settings = this.#chosenModel ? withModel(launch.settings, this.#chosenModel) : launch.settings;
    const agent = buildAgent(place, { ...launch, settings }, chatPrompter(this.controller));
    await this.#show(settings, (signal) => agent.resume(this.session, { ...options, signal }));
  }

  async #show({ target }: Settings, start: (signal: AbortSignal) => Run): Promise<void> {
    const { outcome } = await showRun(this.controller, target, start);
    if (outcome !== 'completed') this.controller.takeBack();
  }
}

/** A server's address stays with its provider, so that it never gets another's key. */
function withModel({ baseUrl, ...settings }: Settings, model: string): Settings & { model: string } {
  const keepsServer = baseUrl && (!settings.model || providerOf(settings.model) === providerOf(model));
  return { ...settings, model, ...(keepsServer && { baseUrl }) };
}
