// `belay attach`: follows a run that another process drives, and answers its prompts.
import type { Run } from '../../api/options.ts';
import { startedRun } from '../../api/run.ts';
import { answerWhileRunning, type NamedDecisions } from '../../app/answer.ts';
import { followSession } from '../../app/detached/follow.ts';
import { resumeDetached } from '../../app/detached/start.ts';
import { type Prompter, storedLaunch, storedSettings } from '../../app/launch.ts';
import type { StoreLocation } from '../../app/sessions.ts';
import { saveProjectRules } from '../../app/settings/projects.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { prepareWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import type { Pause, PendingCall } from '../../core/outcome.ts';
import { neutralizeTags } from '../../util/prompt-tags.ts';
import { Interrupted } from '../interrupt.ts';
import { findSession } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { followRun } from '../progress/view.ts';
import { note, warn } from '../terminal/streams.ts';

export async function attach(flags: Flags, session: string): Promise<number> {
  const place = await findSession(session, flags.store);
  const { target } = await storedSettings(place, session);
  try {
    return await followRun({ json: flags.json === true, target, isAttached: true }, (prompter, signal) =>
      attachedRun(place, session, prompter, signal, note),
    );
  } catch (error) {
    if (error instanceof Interrupted)
      note('', `Left ${session} as it is. To come back: ${belayCommand('attach', session)}`);
    throw error;
  }
}

/** Another process's run, as if it were this one's. `signal` only stops following it, and throws `Interrupted`. */
export function attachedRun(
  place: StoreLocation,
  session: string,
  prompter: Prompter,
  signal: AbortSignal,
  say: (text: string) => void,
): Run {
  /** An agent's calls are decided together, so those that have been asked about still wait in its journal. */
  let asked = 0;

  async function answer(pause: Pause, calls: PendingCall[], cancelled: AbortSignal): Promise<boolean> {
    // Without a launch, the run belongs to the program that started it.
    const launch = prompter.approve && (await storedLaunch(place, session));
    if (!launch) return false;
    const save = (call: PendingCall) => saveProjectRules(place.home, launch.settings.dir, call.always ?? {});
    const decisions = await askAbout(session, pause, calls, prompter, cancelled, save, () => asked++);
    asked = 0;
    if (!decisions || cancelled.aborted) return false;
    if (await answerWhileRunning(place, session, decisions)) return true;
    await prepareWorktree(place, session, { warn }, 'resume');
    const { result } = await resumeDetached({ place, launch, session }, decisions);
    if (result?.reason === 'drift') throw new BelayError('refused', result.message ?? '');
    return true;
  }

  return startedRun(session, async (emit) => {
    const result = await followSession(place, session, {
      signal,
      emit,
      onQueued: () => say(`${session} is queued, and starts when another run ends.`),
      onCount: (waiting) => prompter.onWaiting?.(waiting - asked),
      onWaiting: (pause, calls, overtaken) => answer(pause, calls, AbortSignal.any([signal, overtaken])),
    });
    if (!result) throw new Interrupted();
    return result;
  });
}

/** Asks what a run at a terminal would have asked. Undefined if the user gives no answer. */
async function askAbout(
  session: string,
  { reason, request }: Pause,
  calls: PendingCall[],
  prompter: Prompter,
  signal: AbortSignal,
  saveAlways: (call: PendingCall) => Promise<unknown>,
  onAnswered: () => void,
): Promise<NamedDecisions | undefined> {
  if (reason === 'question') {
    if (typeof prompter.ask !== 'function') return undefined;
    const question = { text: calls[0]?.summary ?? request.message, choices: request.choices, agent: calls[0]?.agent };
    const answer = await prompter.ask(question, signal, { session, context: undefined });
    return answer === undefined ? undefined : { approve: calls.map(({ id }) => id), answer };
  }
  const [approve, deny, reasons]: [string[], string[], string[]] = [[], [], []];
  for (const call of calls) {
    const choice = await prompter.approve?.({ ...call, inDoubt: reason === 'in_doubt' }, signal);
    if (choice === undefined) return undefined;
    onAnswered();
    if (choice === 'always') await saveAlways(call);
    // The reasons reach the model as the user's message, and the summary is text that the model wrote.
    const named = neutralizeTags(`${call.tool} (${call.summary})`);
    if (typeof choice === 'object') reasons.push(`I denied ${named}: ${choice.deny}`);
    (choice === true || choice === 'always' ? approve : deny).push(call.id);
  }
  return { approve, deny, answer: reasons.join('\n') || undefined };
}
