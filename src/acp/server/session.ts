// One session that an editor has open: its settings, its turns, and the runs that they start or resume.

import { existsSync, realpathSync } from 'node:fs';
import type { ContentBlock, PromptResponse, SessionUpdate, StopReason } from '@agentclientprotocol/sdk';
import type { ResumeOptions, Run } from '../../api/options.ts';
import { isOnlyKey, KEY_NOT_SENT } from '../../app/keys.ts';
import { buildAgent, type Launch, storedLaunch, targetOf, withGuards } from '../../app/launch.ts';
import { createLauncher, type Launcher } from '../../app/launcher.ts';
import { hasSession, readPendingRequest, readSession, type StoredRow, type StoreLocation } from '../../app/sessions.ts';
import { type LoadedSettings, loadSettings } from '../../app/settings/load.ts';
import { mergeSettings, withAbsolutePaths } from '../../app/settings/merge.ts';
import type { RiskySetting } from '../../app/settings/trust.ts';
import type { Settings } from '../../app/settings/validate.ts';
import { withUploads } from '../../app/uploads.ts';
import { continueInWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import type { RunResult } from '../../core/run-events.ts';
import { addUsage, NO_USAGE, type Usage } from '../../core/usage.ts';
import { projectFolder } from '../../system/worktrees.ts';
import { parseSlashCommand } from '../../tools/commands.ts';
import { canonicalJson } from '../../util/json.ts';
import { availableCommands, BUILTIN_COMMANDS } from './commands.ts';
import { replayHistory } from './history.ts';
import { isStricter, type Mode, modeOf, withMode } from './modes.ts';
import { concludeTurn, describePause, HOW_TO_GIVE_A_KEY, takesAnswer } from './outcomes.ts';
import { type Prompt, readPrompt } from './prompt.ts';
import { type Editor, Questions } from './questions.ts';
import { Transcript } from './transcript.ts';

export interface SessionOptions {
  editor: Editor;
  home: string;
  /** The command's flags, with the editor's folder and MCP servers. They win over the settings files. */
  given: Settings & { dir: string };
  /** Whether `--trust` was given. */
  isTrusted: boolean;
  /** What was wrong with the editor's MCP servers. */
  warnings: readonly string[];
}

/** What one turn works with. The files are read for each, so a setting that the user mends holds at the next message. */
interface TurnSettings extends LoadedSettings {
  launcher: Launcher;
  warnings: string[];
}

const UNFINISHED: Partial<Record<StoredRow['state'], string>> = {
  running: 'Another process is running this session. Load it again once that has ended.',
  interrupted: 'The last run was cut off. `/resume` goes on with it.',
  stopped: 'The last run was stopped. `/resume` goes on with it.',
};

export class EditorSession {
  readonly id: string;
  readonly place: StoreLocation;
  readonly transcript: Transcript;
  readonly questions: Questions;
  readonly #options: SessionOptions;
  /** The settings decide it only when the session opens, so the mode that the editor shows is the one in force. */
  #mode: Mode;
  #turn: { stopper: AbortController; ended: Promise<unknown> } | undefined;
  /** The run under way. It can't change its mode, so it is stopped and resumed when the user chooses a stricter one. */
  #running: { mode: Mode; restarter: AbortController } | undefined;
  /** The settings that the user has declined to trust, so that they aren't asked at each message. */
  #declined: string | undefined;
  /** The commands that the editor was last told of. A run may write a new one. */
  #announced: string | undefined;
  readonly #send: (update: SessionUpdate) => void;

  constructor(id: string, place: StoreLocation, mode: Mode, options: SessionOptions) {
    this.id = id;
    this.#mode = mode;
    this.place = place;
    this.#options = options;
    // The connection keeps the order. A write fails only when the editor has gone, and that stops the turn anyway.
    this.#send = (update) =>
      void options.editor.client.notify('session/update', { sessionId: id, update }).catch(() => {});
    this.transcript = new Transcript(this.#send, options.given.dir);
    this.questions = new Questions(options.editor, id, this.transcript);
  }

  readonly warn = (message: string): void => this.transcript.warn(message);

  /** Takes up a stored session and shows its history. Refuses one that can't go on in this folder. */
  async reopen(): Promise<void> {
    const { settings } = await this.storedLaunch();
    const [own, here] = [projectFolder(this.place.home, settings.dir ?? ''), this.#options.given.dir];
    if (!existsSync(own) || realpathSync(own) !== realpathSync(here)) {
      throw new BelayError('usage', `The session ${this.id} works in ${own}, not in ${here}. Open that folder.`);
    }
    // Plan mode is kept, as a guard is. The permission to approve everything has to be given again.
    if (settings.plan) this.#mode = 'plan';
    this.transcript.dir = settings.dir ?? here;
    await replayHistory(this.place, this.id, targetOf(settings), this.transcript);
    const state = (await this.stored())?.state;
    const request = state === 'paused' && (await readPendingRequest(this.place, this.id));
    if (request) this.transcript.say(...describePause(request));
    else if (state && UNFINISHED[state]) this.transcript.say(UNFINISHED[state]);
  }

  get mode(): Mode {
    return this.#mode;
  }

  setMode(mode: Mode): void {
    this.#mode = mode;
    this.#enforceMode();
    if (this.#running && isStricter(this.#running.mode, mode))
      this.transcript.note('The new mode holds from your next message. To have it now, stop and send /resume');
  }

  #enforceMode(): void {
    if (this.#running && isStricter(this.#mode, this.#running.mode)) this.#running.restarter.abort();
  }

  async announceCommands(launcher: Launcher): Promise<void> {
    const commands = availableCommands(await launcher.commands());
    if (this.#announced === canonicalJson(commands)) return;
    this.#announced = canonicalJson(commands);
    this.#send({ sessionUpdate: 'available_commands_update', availableCommands: commands });
  }

  /** `withdrawn` aborts if the editor takes back the request itself, or hangs up. */
  async prompt(blocks: readonly ContentBlock[], withdrawn: AbortSignal): Promise<PromptResponse> {
    // Editors cancel a turn and send the next message at once.
    while (this.#turn?.stopper.signal.aborted) await this.#turn.ended;
    if (this.#turn) throw new BelayError('refused', 'Belay is still at work on your last message. Wait, or stop it.');
    const stopper = new AbortController();
    const { signal } = stopper;
    withdrawn.addEventListener('abort', () => stopper.abort());
    const work = this.#handle(blocks, signal).finally(() => {
      this.#turn = undefined;
    });
    this.#turn = { stopper, ended: work.catch(() => {}) };
    await this.#turn.ended;
    // ACP asks for this answer to a cancelled turn, whatever the cancelling made fail.
    return { stopReason: signal.aborted ? 'cancelled' : await work };
  }

  /** Resolves once the run has stopped. It can be resumed. */
  async cancel(): Promise<void> {
    this.#turn?.stopper.abort();
    await this.#turn?.ended;
  }

  /** Read anew each time, as another process may have added to the session. Undefined until it has a run. */
  async stored(): Promise<StoredRow | undefined> {
    return (await hasSession(this.place, this.id)) ? readSession(this.place, this.id) : undefined;
  }

  async storedLaunch(): Promise<Launch> {
    if (!(await hasSession(this.place, this.id))) throw new BelayError('usage', 'Nothing has run in this session yet.');
    const launch = await storedLaunch(this.place, this.id);
    if (launch) return launch;
    throw new BelayError('refused', `A program started ${this.id}, and only it has the session's tools.`);
  }

  /** As in `belay resume`, the run's own settings under the flags. It gets those of its MCP servers that are still set up. */
  async launchForResume(): Promise<Launch> {
    const launch = await this.storedLaunch();
    const { settings, launcher } = await this.#loadSettings(undefined);
    await launcher.prepareResume(this.place, this.id);
    // This also picks up a key that was saved since the run paused.
    launcher.overview();
    const servers = Object.entries(settings.mcpServers ?? {}).filter(([name]) => launch.servers?.includes(name));
    const mcpServers = Object.fromEntries(servers);
    // The run stays in its own folder, which may be a worktree.
    const { dir: _, ...flags } = withAbsolutePaths(this.#options.given, process.cwd());
    const merged = {
      ...mergeSettings(launch.settings, flags),
      model: flags.model ?? launch.settings.model,
      mcpServers,
    };
    return { ...launch, settings: withMode(merged, this.#mode) };
  }

  async resume(options: ResumeOptions, signal: AbortSignal): Promise<StopReason> {
    return this.#conclude(await this.#resumeRun(options, signal), signal);
  }

  async #resumeRun(options: ResumeOptions, signal: AbortSignal): Promise<RunResult> {
    const launch = await this.launchForResume();
    const agent = buildAgent(this.place, launch, this.questions.prompter);
    return this.#follow(launch, signal, (stop) => agent.resume(this.id, { ...options, signal: stop }));
  }

  async #handle(blocks: readonly ContentBlock[], signal: AbortSignal): Promise<StopReason> {
    this.transcript.beginTurn();
    const prompt = readPrompt(blocks, this.#options.given.dir);
    if (isOnlyKey(prompt.text)) throw new BelayError('usage', `${KEY_NOT_SENT} ${HOW_TO_GIVE_A_KEY}`);
    const command = parseSlashCommand(prompt.text);
    const builtin = BUILTIN_COMMANDS.find(({ name }) => name === command?.name);
    if (command && builtin) {
      if (command.args && !builtin.hint) throw new BelayError('usage', `/${builtin.name} takes nothing after it.`);
      return (await builtin.run(this, command.args, signal)) ?? 'end_turn';
    }
    const stored = await this.stored();
    // An answer is text alone, so a message with an image starts a new run, which sees the question too.
    const mayAnswer = stored?.state === 'paused' && !command && prompt.uploads.length === 0 && prompt.text.trim();
    if (mayAnswer && takesAnswer(await readPendingRequest(this.place, this.id))) {
      return this.resume({ answer: prompt.text + prompt.context }, signal);
    }
    return this.#run(prompt, stored, signal);
  }

  async #run(
    { text, context, uploads }: Prompt,
    stored: StoredRow | undefined,
    signal: AbortSignal,
  ): Promise<StopReason> {
    const { settings, named, launcher, warnings } = await this.#loadSettings(
      signal,
      stored && (await this.storedLaunch()),
    );
    const task = (await launcher.expand(text)) + context;
    const { model, needsKey } = launcher.overview();
    if (!model || needsKey.length > 0) {
      const problem = model ? `${model} needs a key.` : 'No model was named and no key is set.';
      const otherwise = 'For a model that needs none, add --model local or --model ollama/ID to its "args".';
      throw new BelayError('usage', `${problem} ${HOW_TO_GIVE_A_KEY} ${otherwise}`);
    }
    const continued = stored && { place: this.place, session: this.id };
    const own = { settings: withMode({ ...settings, model }, this.#mode), asks: true, warnings };
    const guarded = await withGuards(own, named, continued);
    const launch = continued ? await continueInWorktree(continued, guarded, { warn: this.warn }) : guarded;
    const agent = buildAgent(this.place, launch, this.questions.prompter);
    signal.throwIfAborted();
    this.transcript.forgetWarnings(warnings);
    const result = await withUploads(uploads, (attachments) =>
      this.#follow(launch, signal, (stop) => agent.run(task, { session: this.id, attachments, signal: stop })),
    );
    await this.announceCommands(launcher);
    return this.#conclude(result, signal);
  }

  /** With a signal, a new run is about to start, and the user is asked about settings that need trust. */
  async #loadSettings(signal: AbortSignal | undefined, last?: Launch): Promise<TurnSettings> {
    const { home, given, isTrusted } = this.#options;
    const warnings = [...this.#options.warnings];
    const loaded = await loadSettings(home, given, {
      warn: (message) => warnings.push(message),
      trust: isTrusted ? 'grant' : signal ? 'require' : 'ignore',
      ask: signal && ((dir, risky) => this.#askTrust(dir, risky, signal)),
    });
    // A session keeps its model unless one is named. Otherwise a conversation with a local model could go to a hosted one.
    const { model, baseUrl } =
      loaded.settings.model || loaded.settings.baseUrl || !last ? loaded.settings : last.settings;
    const settings = { ...loaded.settings, model, baseUrl };
    const launcher = createLauncher(home, settings, loaded.named, { warn: this.warn, warnings });
    return { ...loaded, settings, launcher, warnings };
  }

  async #askTrust(dir: string, risky: RiskySetting[], signal: AbortSignal): Promise<boolean> {
    if (this.#declined === canonicalJson(risky)) return false;
    const isTrusted = await this.questions.trust(dir, risky, signal);
    // No run starts without an untrusted guard, so that question has to come again.
    if (isTrusted === false && !risky.some(({ restricts }) => restricts)) this.#declined = canonicalJson(risky);
    return isTrusted === true;
  }

  /** Starts a run, and shows its events and what it uses. */
  async #follow({ settings }: Launch, signal: AbortSignal, start: (stop: AbortSignal) => Run): Promise<RunResult> {
    const { transcript } = this;
    transcript.dir = settings.dir ?? transcript.dir;
    let total: Usage = (await this.stored())?.usage ?? NO_USAGE;
    const context = { used: 0, size: 0 };
    const showUsage = ({ costUsd }: Usage): void => {
      const cost = costUsd === null ? null : { amount: costUsd, currency: 'USD' };
      if (context.size > 0) this.#send({ sessionUpdate: 'usage_update', ...context, cost });
    };
    let result: RunResult | undefined;
    const restarter = new AbortController();
    try {
      const run = start(AbortSignal.any([signal, restarter.signal]));
      for await (const event of run) {
        // Only from its first event on is there a run to resume.
        this.#running ??= { mode: modeOf(settings), restarter };
        this.#enforceMode();
        if (event.type === 'result') continue;
        transcript.show(event);
        if (event.type === 'step_start' && !event.agent) context.size = event.contextWindow ?? 0;
        if (event.type !== 'step_end') continue;
        if (!event.agent) context.used = event.usage.inputTokens + event.usage.outputTokens;
        total = addUsage(total, event.usage);
        showUsage(total);
      }
      result = await run.result;
    } finally {
      this.#running = undefined;
      transcript.settle(result?.verified);
    }
    if (result.outcome === 'stopped' && restarter.signal.aborted && !signal.aborted) {
      transcript.note('Going on in the new mode');
      return this.#resumeRun({}, signal);
    }
    // Summaries and failed attempts cost money too, and only the journal counts those.
    const usage = result.reason === 'storage' ? undefined : (await this.stored())?.usage;
    if (usage && usage.costUsd !== total.costUsd) showUsage(usage);
    return result;
  }

  async #conclude(result: RunResult, signal: AbortSignal): Promise<StopReason> {
    const { request } = result;
    const isAccepted =
      request?.diff === undefined ? undefined : await this.questions.acceptChangedChecks(request, signal);
    const action = request?.actions.find(({ resume }) => (isAccepted ? resume.approve : resume.deny));
    if (action && isAccepted !== undefined) return this.resume(action.resume, signal);
    return signal.aborted ? 'cancelled' : concludeTurn(result, this.transcript);
  }
}
