// The library's `diff`, `undo`, `rewind` and `fork`. They need the agent's target and store, but no model.

import * as z from 'zod';
import { BelayError, checkOptionsOf } from '../core/errors.ts';
import type { TargetSource, UndoReport } from '../core/ports/target.ts';
import type { Invocation } from '../runtime/config.ts';
import type { ForkReport } from '../runtime/fork.ts';
import type { Confirm } from '../runtime/rewind.ts';
import type { RewindReport } from '../runtime/undo.ts';
import { openWithoutModel, type StoreLocation, withInvocation } from './services.ts';
import { newSessionName } from './session-name.ts';

interface StepOptions {
  run?: number;
  toStep?: number;
}

interface RevertOptions extends StepOptions {
  redo?: boolean;
  /** Also reverts what changed during a command, a check or a crash, which may be the user's own work. */
  commands?: boolean;
}

interface Reverted {
  reverted: string[];
  /** What was left as it is, and why. */
  conflicts: UndoReport['conflicts'];
}

export interface ChangeMethods {
  /** A unified diff of the latest run that changed anything, or of `run` and all later ones. */
  diff(session: string, options?: StepOptions): Promise<string>;
  /** Reverts those changes in the target. The conversation stays. */
  undo(session: string, options?: RevertOptions): Promise<Reverted>;
  /** Takes the target and the conversation back to just after step `toStep`. `redo` returns. */
  rewind(session: string, options: RevertOptions): Promise<Reverted & Pick<RewindReport, 'isOpen' | 'effects'>>;
  /** Starts a new session from just after step `toStep`, in a copy of the workspace. */
  fork(session: string, options: StepOptions & { toStep: number; session?: string; dir?: string }): Promise<ForkReport>;
}

const step = () => z.int().min(0);
const stepOptions = () => z.strictObject({ run: z.int().min(1), toStep: step() }).partial();
const revertOptions = () => stepOptions().extend({ redo: z.boolean().optional(), commands: z.boolean().optional() });
const forkOptions = () =>
  stepOptions().extend({ toStep: step(), session: z.string().optional(), dir: z.string().min(1).optional() });

export function changeMethods(place: StoreLocation, target: TargetSource | undefined): ChangeMethods {
  const open = <T>(work: (invocation: Invocation) => Promise<T>): Promise<T> =>
    withInvocation(openWithoutModel(place, { target }, undefined), work);
  return {
    async diff(session, options = {}) {
      checkOptionsOf('diff', stepOptions(), options);
      const { diffSession } = await import('../runtime/undo.ts');
      return open((invocation) => diffSession(invocation, session, { run: options.run, afterStep: options.toStep }));
    },
    async undo(session, options = {}) {
      const confirm = checkRevert('undo', options);
      const { run, toStep: afterStep, redo } = options;
      const { undoSession } = await import('../runtime/undo.ts');
      return reverted(await open((invocation) => undoSession(invocation, session, { run, afterStep, redo, confirm })));
    },
    async rewind(session, options = {}) {
      const confirm = checkRevert('rewind', options);
      const { run, toStep, redo } = options;
      if (toStep === undefined && !redo) throw new BelayError('usage', 'rewind: give toStep, or redo: true.');
      const goal = toStep === undefined ? { redo: true as const } : { run, toStep };
      const { rewindSession } = await import('../runtime/undo.ts');
      const report = await open((invocation) => rewindSession(invocation, session, { ...goal, confirm }));
      return { ...reverted(report), isOpen: report.isOpen, effects: report.effects };
    },
    async fork(original, options) {
      checkOptionsOf('fork', forkOptions(), options);
      const { forkSession } = await import('../runtime/fork.ts');
      const session = options.session ?? newSessionName();
      return open((invocation) => forkSession(invocation, original, { ...options, session }));
    },
  };
}

function checkRevert(method: string, options: RevertOptions): Confirm {
  checkOptionsOf(method, revertOptions(), options);
  if (options.redo && (options.run ?? options.toStep) !== undefined) {
    throw new BelayError('usage', `${method}: redo takes back the latest ${method}, so it takes no run or toStep.`);
  }
  return async (paths) => (options.commands ? paths : []);
}

function reverted({ changes, conflicts }: UndoReport): Reverted {
  return { reverted: [...new Set(changes.map(({ path }) => path))], conflicts };
}
