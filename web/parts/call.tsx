import { useState } from 'preact/hooks';
import { escapeControls } from '../../src/cli/terminal/sanitize.ts';
import { isRecord } from '../../src/util/json.ts';
import { oneLine, truncateMiddle } from '../../src/util/text.ts';
import type { ShownCall } from '../conversation.ts';
import { Icon } from './icon.tsx';
import { Images } from './images.tsx';

const MOST_CHARS = 30_000;
/** The argument that says most about a call, in order. */
const TELLING = ['command', 'pattern', 'path', 'question', 'name', 'query', 'action'];

export function summarizeCall(args: unknown): string {
  if (!isRecord(args)) return String(args);
  const telling = [...TELLING.map((key) => args[key]), ...Object.values(args)].find(
    (value) => typeof value === 'string',
  );
  return String(telling ?? (Object.keys(args).length > 0 ? JSON.stringify(args) : ''));
}

/** Text is shown as text, not as a JSON string. Nothing is cut where it is `whole`. */
export function Arguments({ args, whole }: { args: unknown; whole?: boolean }) {
  const textOf = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value, null, 2));
  return (
    <dl class="arguments">
      {Object.entries(isRecord(args) ? args : { arguments: args }).map(([name, value]) => (
        <div key={name}>
          <dt>{escapeControls(name)}</dt>
          <dd>{escapeControls(whole ? textOf(value) : truncateMiddle(textOf(value), MOST_CHARS))}</dd>
        </div>
      ))}
    </dl>
  );
}

function standingOf({ result, isRolledBack, isAbandoned }: ShownCall, isLive: boolean): string {
  if (!result) return isAbandoned ? 'unfinished' : isLive ? 'running' : 'waiting';
  return result.status === 'ok' && isRolledBack ? 'rolled back' : result.status;
}

export function Call({ call, isLive }: { call: ShownCall; isLive: boolean }) {
  const [isOpen, setOpen] = useState(false);
  const { tool, args, summary, result } = call;
  const standing = standingOf(call, isLive);
  return (
    <li class="call" data-standing={standing}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <Icon name="chevron" />
          <b>{oneLine(tool, 40)}</b>
          <code class="clip">{escapeControls(oneLine(summary ?? summarizeCall(args), 200))}</code>
          {standing === 'running' && <span class="spinner" role="img" aria-label="running" />}
          {standing !== 'running' && standing !== 'ok' && <span class="tag">{standing}</span>}
        </summary>
        {isOpen && <Arguments args={args} />}
        {isOpen && result?.text && <pre class="output">{result.text}</pre>}
      </details>
      <Images images={result?.images} label={`Image from ${tool}`} />
    </li>
  );
}
