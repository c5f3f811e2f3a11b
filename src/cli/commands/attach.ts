// `belay attach`: follows a run that another process drives, and answers its prompts.
import type { ResumeOptions } from '../../api/options.ts';
import { startedRun } from '../../api/run.ts';
import { followSession } from '../../app/detached/follow.ts';
import { startDetached } from '../../app/detached/start.ts';
import { type Prompter, storedLaunch, storedSettings } from '../../app/launch.ts';
import { saveProjectRules } from '../../app/settings/projects.ts';
import type { Flags } from '../../app/settings/validate.ts';
import { prepareWorktree } from '../../app/worktree-sessions.ts';
import { BelayError } from '../../core/errors.ts';
import type { PendingCall } from '../../core/outcome.ts';
import type { RunResult } from '../../core/run-events.ts';
import { Interrupted } from '../interrupt.ts';
import { findSession } from '../locations.ts';
import { belayCommand } from '../next-steps.ts';
import { followRun } from '../progress/view.ts';
import { note, warn } from '../terminal/streams.ts';

export async function attach(flags: Flags, session: string): Promise<number> {
  const place = await findSession(session, flags.store);
  const { target, dir } = await storedSettings(place, session);

  async function answer(paused: RunResult, prompter: Prompter, signal: AbortSignal): Promise<boolean> {
    // Without a launch, the run belongs to the program that started it.
    const launch = prompter.approve && (await storedLaunch(place, session));
    const save = (call: PendingCall): Promise<unknown> => saveProjectRules(place.home, dir, call.always ?? {});
    const decisions = launch && (await askAbout(paused, prompter, signal, save));
    if (!launch || !decisions || signal.aborted) return false;
    await prepareWorktree(place, session, { warn }, 'resume');
    const { result } = await startDetached({ place, launch, session, work: { kind: 'resume', decisions } });
    if (result?.reason === 'drift') throw new BelayError('refused', result.message ?? '');
    return true;
  }

  try {
    return await followRun({ json: flags.json === true, target, isAttached: true }, (prompter, signal) =>
      startedRun(session, async (emit) => {
        const result = await followSession(place, session, {
          signal,
          emit,
          onQueued: () => note(`${session} is queued, and starts when another run ends.`),
          onPause: (paused, overtaken) => answer(paused, prompter, AbortSignal.any([signal, overtaken])),
        });
        if (!result) throw new Interrupted();
        return result;
      }),
    );
  } catch (error) {
    if (error instanceof Interrupted)
      note('', `Left ${session} as it is. To come back: ${belayCommand('attach', session)}`);
    throw error;
  }
}

/** Asks what a run at a terminal would have asked. Undefined for any other pause, and if the user gives no answer. */
async function askAbout(
  { session, reason, request }: RunResult,
  prompter: Prompter,
  signal: AbortSignal,
  saveAlways: (call: PendingCall) => Promise<unknown>,
): Promise<ResumeOptions | undefined> {
  const calls = request?.calls ?? [];
  if (!request || calls.length === 0 || (request.expiresAt ?? Infinity) < Date.now()) return undefined;
  if (reason === 'question') {
    if (typeof prompter.ask !== 'function') return undefined;
    const question = { text: request.message, choices: request.choices, agent: calls[0]?.agent };
    const answer = await prompter.ask(question, signal, { session, context: undefined });
    return answer === undefined ? undefined : { answer };
  }
  const decisions = { approve: [] as string[], deny: [] as string[] };
  for (const call of calls) {
    const verdict = await prompter.approve?.({ ...call, inDoubt: reason === 'in_doubt' }, signal);
    if (verdict === undefined) return undefined;
    if (verdict === 'always') await saveAlways(call);
    decisions[verdict === true || verdict === 'always' ? 'approve' : 'deny'].push(call.id);
  }
  return decisions;
}
