// A session's state: everything that its journal says, as one value. Only the fold (fold.ts) changes it.

import type { Json } from '../util/json.ts';
import type { Call, CallSlot } from './calls.ts';
import type {
  Ancestry,
  CaptureRef,
  Cut,
  Entry,
  EntryOf,
  IncomingMessage,
  PendingRewind,
  PlannedCall,
  ReportedStatus,
  RunOwnership,
} from './events.ts';
import type { Adaptations } from './failure.ts';
import type { AssistantMessage } from './messages.ts';
import type { Pause } from './outcome.ts';
import type { ProcessIdentity } from './ports/process.ts';
import type { Change, Watch } from './ports/target.ts';
import { NO_USAGE, type Usage } from './usage.ts';

/** When an entry was written. A subagent's entries of format 1 have no `order`, only their time. */
export interface Moment {
  at: number;
  order?: number;
}

/** A message to the model: from the user, another agent or Belay itself. `seq` is that of its journal entry. */
export interface InputTurn {
  kind: 'input';
  seq: number;
  task: number;
  message: IncomingMessage;
  /** It arrived after a step, and before any request had carried that step's results. */
  isBeforeRequest?: true;
  /** Set if the turn is a status block: the status text that Belay adds to the end of a request. */
  status?: ReportedStatus & { at: number };
}

/** One step: a reply of the model, with the results of its calls. */
export interface StepTurn {
  kind: 'step';
  seq: number;
  origin: string;
  parts: AssistantMessage['parts'];
  slots: CallSlot[];
  /** The target's remarks on the batch, such as errors that it caused. They are appended to the last result. */
  hint?: string;
  /** The deferred tools whose schemas the model was first shown in this step. */
  disclosed?: string[];
}

export type Turn = InputTurn | StepTurn;

/** A batch: the tool calls of the latest reply. */
export interface BatchState {
  turn: StepTurn;
  calls: Call[];
  /** Set from `batch_started` until `batch_checked`, while the target may hold unchecked changes. */
  transaction?: { calls: PlannedCall[]; notes: Json[] };
  /** Set if the batch is an outside agent's turn: how far that has got. */
  outside?: 'started' | 'prompted' | 'answered';
  /** Calls of the cut-off turns before this one that the user has answered, and that haven't run. */
  decided?: Call[];
}

/** Which model and key requests go to, and how they are adapted, given the failures so far. */
export interface ModelRoute {
  /** The model that the last failover chose. */
  fallback?: string;
  /** By model: the time until which it is avoided after a failover. */
  coolingUntil: Map<string, number>;
  /** By provider: positions in its pool of keys. */
  keys: Map<string, { current: number; rejected: Set<number> }>;
  /** By model. Images are left out of turns before `imagesFrom`, and reasoning before `reasoningFrom`. */
  adaptations: Map<string, Adaptations & { imagesFrom?: number; reasoningFrom?: number }>;
}

/** One run: an agent's work from a message that starts it until it ends, across any pauses and resumes. */
export interface RunState {
  number: number;
  /** The number of the root's run that the user started. Every run that follows from it, in any agent, shares it. */
  task: number;
  startedAt: number;
  start: Moment & { seq: number };
  input: IncomingMessage;
  capture: CaptureRef;
  traceParent?: string;
  ownership: RunOwnership;
  resumed: boolean;
  /** The request for the next step may have gone out already. */
  mayHaveAsked: boolean;
  /** The processes that the current owner has started. */
  processes: ProcessIdentity[];
  steps: number;
  /** When each step's reply came. */
  stepTimes: number[];
  /** Each step's reply, as its place in the journal. */
  replies: (Moment & { seq: number })[];
  lastStep?: { at: number; tools: string[] };
  /** The last thing that the model said. */
  lastText: string;
  usage: Usage;
  /**
   * For the cost limit. `knownUsd` is what the priced replies have cost. `forgivenUsd` is what the task had cost when
   * the user last resumed it past the limit. `hasUnknown` says that a reply since the last resume had no known cost.
   */
  cost: { knownUsd: number; forgivenUsd: number; hasUnknown?: boolean };
  waitedMs: number;
  /** Set when the loop guard finds the model stuck, until the user resumes the run. */
  stuck: boolean;
  /** How many replies in a row the token limit has cut off. */
  truncations: number;
  /** The model's reason, once it has called `give_up`. */
  gaveUp?: string;
  /** Whether `verify` passed on the latest answer. */
  verified: boolean;
  warnings: Set<string>;
  denied: Pick<Call, 'id' | 'tool' | 'args'>[];
  /** The process markers of every owner that has started a command in this run. */
  markers: Set<string>;
  changes: (Moment & { step: number; changes: Change[] })[];
  batch?: BatchState;
  /**
   * Set while `verify` runs, until its changes are recorded: the target's state before it, and when a stop cut it off.
   */
  check?: { baseline: Json; stoppedAt?: number };
  /** Set while the original checks may be swapped in for the agent's versions. */
  swap?: Change[];
  /** How the task's changes to the checks have been handled. `rejected` stays set until they are reverted. */
  checks?: { sentBack?: boolean; acceptedAt?: number; rejected?: boolean };
  /** A reply without calls that nothing has followed yet. */
  answer?: { text: string; truncated: boolean };
  /** The earlier pieces of an answer that the token limit cut. */
  answerSoFar: string;
  /** The recovery decisions since the last good reply. */
  streak: EntryOf<'recovery_decided'>[];
  /** Whether the conversation has been compacted since the latest of those decisions. */
  compacted: boolean;
  /** How often the stop gate has sent the model back to work. */
  blocks: { inRow: number; total: number };
  crashes: { total: number; withoutProgress: number };
  /** Set while the run is paused, or without a `pause`, stopped. */
  suspension?: { pause?: Pause; seq: number };
  /** Once set, a decision that names no call is refused, since it may be the earlier one arriving twice. */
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
  /** The `order` of the last entry. */
  order: number;
  /** Tells this session from an earlier one with the same id. */
  nonce: string;
  lineage?: Ancestry;
  runs: RunState[];
  /** The conversation since the last summary. */
  turns: Turn[];
  summary?: string;
  route: ModelRoute;
  /** The session of an outside agent that holds this conversation, the `seq` of its last prompt, and its cost so far. */
  outside?: {
    agent: string;
    session: string;
    promptedAt: number;
    costUsd: number;
    /** A turn's cost is unknown until it is answered. These are the totals from before it, which it is then added to. */
    before?: { run: number; ofRun: Usage; ofSession: Usage };
  };
  /** The last request's size, as we estimated it and as the provider counted it. */
  measured?: { model: string; estimate: number; inputTokens: number };
  /** Steps since the last instruction from the user or the parent, counted across runs for the step limit. */
  stepsSinceInstruction: number;
  memos: Map<string, string>;
  /** The target's watches on background processes, by id. Null once one has ended. */
  watches: Map<string, Watch | null>;
  /** The deferred tools whose schemas the model has been shown. */
  disclosed: Set<string>;
  /** The tools that appeared during a run, in that order. */
  addedTools: Set<string>;
  /** Calls that were cut off and whose effect is unknown: their idempotency keys, by call digest. */
  doubts: Map<string, string>;
  children: Map<string, Ancestry>;
  sent: QueuedMessage[];
  /** The ids of the queued messages that this agent has received. */
  delivered: Set<string>;
  /** Every undo and redo, in order. */
  undos: (EntryOf<'changes_undone'> & Moment)[];
  forkedFrom?: EntryOf<'forked'>;
  rewinding?: PendingRewind;

  // A rewind puts the rest of the state back as it was. These go on counting, as the journal does.

  /** What all requests have used, those of abandoned steps too. */
  usage: Usage;
  /** Every change to the target that this journal records, whether a step, an undo or a rewind made it. */
  ledger: (Moment & { seq: number; changes: Change[] })[];
  /** The `seq` at which each subagent was started, by its id. */
  spawnSeqs: Map<string, number>;
  /** The subagents that abandoned steps started. */
  formerChildren: Map<string, Ancestry>;
  /** The rewinds that a redo can return from, the latest last. `hasWork`: a step has been taken since. */
  rewinds: { from: Cut; hasWork?: boolean }[];
  /** The highest number that a capture has had. A rewind lets run numbers repeat, and a redo needs the old captures. */
  lastCapture: number;
  /** By `seq`: the states that this journal's rewinds return to. The fold fills in those that it is asked for. */
  savepoints: Map<number, SessionState | undefined>;
}

export function emptyState(id: string, lineage?: Ancestry): SessionState {
  return {
    id,
    seq: 0,
    updatedAt: 0,
    order: 0,
    nonce: '',
    lineage,
    runs: [],
    turns: [],
    route: freshRoute(),
    stepsSinceInstruction: 0,
    memos: new Map(),
    watches: new Map(),
    disclosed: new Set(),
    addedTools: new Set(),
    doubts: new Map(),
    children: new Map(),
    sent: [],
    delivered: new Set(),
    undos: [],
    usage: NO_USAGE,
    ledger: [],
    spawnSeqs: new Map(),
    formerChildren: new Map(),
    rewinds: [],
    lastCapture: 0,
    savepoints: new Map(),
  };
}

export function momentOf({ lineage }: SessionState, { seq, at, order }: Entry): Moment & { seq: number } {
  return { seq, at, order: order ?? (lineage ? undefined : seq) };
}

export function freshRoute(): ModelRoute {
  return { coolingUntil: new Map(), keys: new Map(), adaptations: new Map() };
}

export function newRun(state: SessionState, entry: EntryOf<'run_started'>): RunState {
  const { run, task, at, input, capture } = entry;
  return {
    number: run,
    task,
    startedAt: at,
    start: momentOf(state, entry),
    input,
    capture,
    traceParent: entry.traceParent,
    ownership: entry,
    resumed: false,
    mayHaveAsked: false,
    processes: [],
    steps: 0,
    stepTimes: [],
    replies: [],
    lastText: '',
    usage: NO_USAGE,
    cost: { knownUsd: 0, forgivenUsd: 0 },
    waitedMs: 0,
    stuck: false,
    truncations: 0,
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

/** The current batch, if a call still has no result or the target has yet to check it. */
export function openBatchOf({ batch }: RunState): BatchState | undefined {
  return batch && (batch.transaction || batch.calls.some((call) => !call.result)) ? batch : undefined;
}

/** An instruction is a message from the user or the parent agent. */
export function isInstruction({ from }: IncomingMessage): boolean {
  return from.kind === 'user' || (from.kind === 'agent' && from.relation === 'parent');
}
