import { useState } from 'preact/hooks';
import { isRecord } from '../../src/util/json.ts';
import { escapeControls, oneLine, truncateMiddle } from '../../src/util/text.ts';
import type { ShownCall } from '../conversation.ts';
import { baseName } from '../format.ts';
import { Icon } from './controls.tsx';
import { Images } from './images.tsx';
import { Path } from './path.tsx';

const MAX_CHARS = 30_000;
/** The arguments that best summarize a call, in order of preference. */
const SUMMARY_KEYS = ['command', 'pattern', 'path', 'question', 'name', 'query', 'action'];

export function summarizeCall(args: unknown): string {
  if (!isRecord(args)) return String(args);
  const summary = [...SUMMARY_KEYS.map((key) => args[key]), ...Object.values(args)].find(
    (value) => typeof value === 'string',
  );
  return String(summary ?? (Object.keys(args).length > 0 ? JSON.stringify(args) : ''));
}

/** Shows strings as text, not as JSON. Long values are truncated unless `whole` is set. */
export function Arguments({ args, whole }: { args: unknown; whole?: boolean }) {
  const textOf = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value, null, 2));
  return (
    <dl class="arguments">
      {Object.entries(isRecord(args) ? args : { arguments: args }).map(([name, value]) => (
        <div key={name}>
          <dt>{escapeControls(name)}</dt>
          <dd>{escapeControls(whole ? textOf(value) : truncateMiddle(textOf(value), MAX_CHARS))}</dd>
        </div>
      ))}
    </dl>
  );
}

function statusOf({ result, started, isRolledBack, isAbandoned, isWaiting }: ShownCall, isLive: boolean): string {
  if (!result && isAbandoned) return 'unfinished';
  if (!result) return isLive ? 'running' : started && !isWaiting ? 'cut off' : 'waiting';
  return result.status === 'ok' && isRolledBack ? 'rolled back' : result.status;
}

function answersTo({ tool, result, notes }: ShownCall): string[] {
  if (tool === 'ask_user') return /^The user answers: (.*)/s.exec(result?.text ?? '')?.slice(1) ?? [];
  return notes.flatMap((note) => (isRecord(note) && typeof note.userAnswer === 'string' ? note.userAnswer : []));
}

export function Call({ call, isLive }: { call: ShownCall; isLive: boolean }) {
  const [isOpen, setOpen] = useState(false);
  const { tool, args, summary, result } = call;
  const status = statusOf(call, isLive);
  const subject = summary ?? summarizeCall(args);
  const isPath = isRecord(args) && typeof args.path === 'string' && subject.endsWith(baseName(args.path));
  const answers = answersTo(call);
  return (
    <li class="call" data-status={status}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <Icon name="chevron" />
          <b>{oneLine(tool, 40)}</b>
          <code class="clip">{isPath ? <Path path={subject} /> : escapeControls(oneLine(subject, 200))}</code>
          {call.repeatsInterrupted && <span class="tag">repeats a cut-off call</span>}
          {result?.inside && <span class="tag">sandbox</span>}
          {status === 'running' && <span class="spinner" role="img" aria-label="running" />}
          {status !== 'running' && status !== 'ok' && <span class="tag">{status}</span>}
        </summary>
        {isOpen && <Arguments args={args} />}
        {isOpen && result?.text && <pre class="output">{result.text}</pre>}
      </details>
      {answers.length > 0 && (
        <p class="answer verbatim">
          <b>You answered:</b> {answers.join(' · ')}
        </p>
      )}
      <Images images={result?.images} label={`Image from ${tool}`} />
    </li>
  );
}
