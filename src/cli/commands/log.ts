import { readLog } from '../../app/sessions.ts';
import type { Flags } from '../../app/settings/validate.ts';
import type { Entry } from '../../core/events.ts';
import type { ReplyPart } from '../../core/messages.ts';
import { findSession } from '../locations.ts';
import { line, timestamp } from '../terminal/format.ts';
import { print, printJson } from '../terminal/streams.ts';
import { columnsOf, styleFor } from '../terminal/style.ts';

export async function log(flags: Flags, session: string): Promise<number> {
  const entries = await readLog(await findSession(session, flags.store), session);
  const style = styleFor(process.stdout);
  const digits = `${entries.length}`.length;
  let day = '';
  for (const entry of entries) {
    if (flags.json) {
      printJson(entry);
      continue;
    }
    const [date = '', time] = timestamp(entry.at).split(' ');
    if (date !== day) print(style.bold(date));
    day = date;
    const [when, type] = [`${`${entry.seq}`.padStart(digits)} ${time}`, line(entry.type).padEnd(17)];
    const room = columnsOf(process.stdout) - when.length - type.length - 2;
    print(`${style.dim(when)} ${style.cyan(type)} ${line(summarize(entry), room)}`.trimEnd());
  }
  return 0;
}

function summarize(entry: Entry): string {
  switch (entry.type) {
    case 'session_started':
      return entry.lineage ? `subagent ${entry.lineage.name} of ${entry.lineage.parent}` : '';
    case 'run_started':
      return `run ${entry.run}: ${entry.input.text}`;
    case 'run_resumed':
      return entry.retry ? 'as a retry' : '';
    case 'run_suspended':
      return entry.pause ? `${entry.pause.reason}: ${entry.pause.request.message}` : '';
    case 'run_ended':
      return `run ${entry.run} ${entry.outcome}${entry.reason ? ` (${entry.reason})` : ''} ${entry.message ?? ''}`;
    case 'message_received': {
      const { from, text } = entry.message;
      return `from ${from.kind === 'agent' ? from.name : from.kind}: ${text}`;
    }
    case 'model_replied':
      return entry.parts.flatMap(summarizePart).join(' · ');
    case 'recovery_decided':
      return `${entry.failure.category}, ${entry.decision.action}: ${entry.decision.reason}`;
    case 'context_compacted':
      return `${entry.stage}, from ${entry.tokens.before} to ${entry.tokens.after} tokens`;
    case 'approval_answered':
      return `${entry.call} ${entry.granted ? 'approved' : 'denied'}`;
    case 'call_reported':
      return `${entry.call} ${entry.tool}: ${entry.summary}`;
    case 'turn_prompted':
      return `${entry.agent}, in its session ${entry.session}`;
    case 'call_started':
      return `${entry.call} (${entry.effect})`;
    case 'call_finished':
      return `${entry.call} ${entry.result.status}: ${entry.result.text}`;
    case 'process_started':
      return `process ${entry.process.pid}`;
    case 'batch_checked':
      return entry.report.hint ?? entry.report.changes.map(({ path }) => path).join(', ');
    case 'strays_found':
    case 'check_ended':
    case 'checks_reverted':
      return entry.changes.map(({ path }) => path).join(', ');
    case 'checks_swapped':
      return entry.swap.map(({ path }) => path).join(', ');
    case 'answer_checked':
      return entry.verdicts.map(({ by, passed }) => `${by} ${passed ? 'passed' : 'failed'}`).join(', ');
    case 'warned':
      return entry.message;
    case 'gave_up':
      return entry.reason;
    case 'agent_spawned':
      return `${entry.lineage.name} (${entry.session}): ${entry.prompt}`;
    case 'changes_undone':
      return `${entry.redo ? 'redo' : 'undo'}: ${entry.report.changes.map(({ path }) => path).join(', ')}`;
    case 'rewound':
      return `${entry.redo ? 'redo' : 'rewind'}: as after entry ${entry.to}`;
    case 'forked':
      return `from ${entry.session}, after step ${entry.step} of run ${entry.run}`;
    case 'rewind_noted':
    case 'model_nudged':
    case 'status_sent':
    case 'model_adapted':
    case 'turn_started':
    case 'call_noted':
    case 'hook_answered':
    case 'tools_disclosed':
    case 'tools_added':
    case 'batch_started':
    case 'batch_noted':
    case 'check_started':
    case 'checks_swapped_back':
    case 'checks_answered':
    case 'message_sent':
      return fieldsAsJson(entry);
    default:
      // Only an entry from a newer Belay gets here.
      return fieldsAsJson(entry satisfies never);
  }
}

function fieldsAsJson({ type: _type, seq: _seq, at: _at, ...fields }: Entry): string {
  return Object.keys(fields).length > 0 ? JSON.stringify(fields) : '';
}

function summarizePart(part: ReplyPart): string[] {
  if (part.type === 'reasoning') return [];
  return [part.type === 'text' ? part.text : `${part.name} ${part.json}`];
}
