// What a journal says, as one value. Only the fold changes it.

import type { Json } from '../util/json.ts';
import type { Call, CallSlot } from './calls.ts';
import type {
  Ancestry,
  CaptureRef,
  EntryOf,
  IncomingMessage,
  PlannedCall,
  ReportedStatus,
  RunOwnership,
} from './events.ts';
import type { Adaptations } from './failure.ts';
import type { AssistantMessage } from './messages.ts';
import type { Pause } from './outcome.ts';
import type { ProcessIdentity } from './ports/process.ts';
import type { Change } from './ports/target.ts';
import { NO_USAGE, type Usage } from './usage.ts';

export interface InputTurn {
  kind: 'input';
  seq: number;
  task: number;
  message: IncomingMessage;
  /** It came after a step, and before any request with that step's results. */
  isBeforeRequest?: true;
  /** Set on a status block. */
  status?: ReportedStatus & { at: number };
}

export interface StepTurn {
  kind: 'step';
  seq: number;
  origin: string;
  parts: AssistantMessage['parts'];
  slots: CallSlot[];
  /** What the target said of the batch. It joins the last result. */
  hint?: string;
  /** The deferred tools that this step made known. */
  disclosed?: string[];
}

export type Turn = InputTurn | StepTurn;

/** The latest reply that had calls. */
export interface BatchState {
  turn: StepTurn;
  calls: Call[];
  /** From the target's baseline until its report. */
  transaction?: { calls: PlannedCall[]; notes: Json[] };
}

/** Where requests go, and how they are changed, from what has failed so far. */
export interface ModelRoute {
  /** The model that the last failover chose. */
  fallback?: string;
  coolingUntil: Map<string, number>;
  /** By provider. */
  keys: Map<string, { current: number; rejected: Set<number> }>;
  /** By model. Images are left out of turns before `imagesFrom`, and reasoning before `reasoningFrom`. */
  adaptations: Map<string, Adaptations & { imagesFrom?: number; reasoningFrom?: number }>;
}

export interface RunState {
  number: number;
  /** The root's run that a person began. Every run that it leads to, in any agent, serves the same task. */
  task: number;
  startedAt: number;
  input: IncomingMessage;
  capture: CaptureRef;
  ownership: RunOwnership;
  resumed: boolean;
  /** The request for the next step may have gone out already. */
  mayHaveAsked: boolean;
  /** Those that the present owner started. */
  processes: ProcessIdentity[];
  steps: number;
  /** When each step's reply came. */
  stepTimes: number[];
  lastStep?: { at: number; tools: string[] };
  /** The last thing that the model said. */
  lastText: string;
  usage: Usage;
  /** What the priced models have cost, and how much of the task's cost a resume has let start afresh. */
  /** `hasUnknown`: a reply of unknown cost has come since the run was last resumed. */
  cost: { knownUsd: number; forgivenUsd: number; hasUnknown?: boolean };
  waitedMs: number;
  stuck: boolean;
  /** The model's reason, once it has called `give_up`. */
  gaveUp?: string;
  /** Whether `verify` passed on the latest answer. */
  verified: boolean;
  warnings: Set<string>;
  denied: Pick<Call, 'id' | 'tool' | 'args'>[];
  /** The markers under which it has started commands, one for each owner that did. */
  markers: Set<string>;
  changes: { step: number; at: number; changes: Change[] }[];
  batch?: BatchState;
  /** The target as it was before `verify`, until what that changed is recorded, and when a stop ended it. */
  check?: { baseline: Json; stoppedAt?: number };
  /** Set while the old checks may be in the place of the agent's. */
  swap?: Change[];
  /** What has come of changed checks: `rejected` holds until they are put back. */
  checks?: { sentBack?: boolean; acceptedAt?: number; rejected?: boolean };
  /** A reply without calls that nothing has followed yet. */
  answer?: { text: string; truncated: boolean };
  /** The earlier pieces of an answer that the token limit cut. */
  answerSoFar: string;
  /** The decisions since the last good reply, and whether the latest one's compaction is done. */
  streak: EntryOf<'recovery_decided'>[];
  compacted: boolean;
  blocks: { inRow: number; total: number };
  crashes: { total: number; withoutProgress: number };
  /** Set while the run is paused, or without a `pause`, stopped. */
  suspension?: { pause?: Pause; seq: number };
  /** From then on, an answer that names no call may be a repeat of that one. */
  hasAnsweredApproval?: true;
  end?: EntryOf<'run_ended'>;
}

/** A message to another agent. It is delivered once that agent's journal names its id. */
export interface QueuedMessage {
  id: string;
  to: string;
  at: number;
  text: string;
  report?: IncomingMessage['report'];
}

export interface SessionState {
  id: string;
  seq: number;
  updatedAt: number;
  /** Tells this session from an earlier one with the same id. */
  nonce: string;
  lineage?: Ancestry;
  runs: RunState[];
  /** The conversation since the last summary. */
  turns: Turn[];
  summary?: string;
  route: ModelRoute;
  /** The last request's size, as we estimated it and as the provider counted it. */
  measured?: { model: string; estimate: number; inputTokens: number };
  /** Steps since a person or the parent last gave the word, over as many runs as that takes. */
  stepsSinceOrder: number;
  memos: Map<string, string>;
  disclosed: Set<string>;
  /** The idempotency keys of calls whose effect is unknown, by digest. */
  doubts: Map<string, string>;
  children: Map<string, Ancestry>;
  sent: QueuedMessage[];
  delivered: Set<string>;
  /** Redos too. */
  undos: EntryOf<'changes_undone'>[];
}

export function emptyState(id: string, lineage?: Ancestry): SessionState {
  return {
    id,
    seq: 0,
    updatedAt: 0,
    nonce: '',
    lineage,
    runs: [],
    turns: [],
    route: freshRoute(),
    stepsSinceOrder: 0,
    memos: new Map(),
    disclosed: new Set(),
    doubts: new Map(),
    children: new Map(),
    sent: [],
    delivered: new Set(),
    undos: [],
  };
}

export function freshRoute(): ModelRoute {
  return { coolingUntil: new Map(), keys: new Map(), adaptations: new Map() };
}

export function newRun(entry: EntryOf<'run_started'>): RunState {
  const { run, task, at, input, capture } = entry;
  return {
    number: run,
    task,
    startedAt: at,
    input,
    capture,
    ownership: entry,
    resumed: false,
    mayHaveAsked: false,
    processes: [],
    steps: 0,
    stepTimes: [],
    lastText: '',
    usage: NO_USAGE,
    cost: { knownUsd: 0, forgivenUsd: 0 },
    waitedMs: 0,
    stuck: false,
    verified: false,
    warnings: new Set(),
    denied: [],
    markers: new Set(),
    changes: [],
    answerSoFar: '',
    streak: [],
    compacted: false,
    blocks: { inRow: 0, total: 0 },
    crashes: { total: 0, withoutProgress: 0 },
  };
}

/** The latest run of a session that is known to have one. */
export function runOf(state: SessionState): RunState {
  const run = state.runs.at(-1);
  if (!run) throw new Error(`session ${state.id} has no run`);
  return run;
}

export function openRunOf(state: SessionState): RunState | undefined {
  const run = state.runs.at(-1);
  return run?.end ? undefined : run;
}

/** The batch, while a call lacks its result or the target its report. */
export function openBatchOf({ batch }: RunState): BatchState | undefined {
  return batch && (batch.transaction || batch.calls.some((call) => !call.result)) ? batch : undefined;
}

/** Whether it comes from someone whom the agent works for. */
export function isInstruction({ from }: IncomingMessage): boolean {
  return from.kind === 'user' || (from.kind === 'agent' && from.relation === 'parent');
}
