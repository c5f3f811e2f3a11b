import { useEffect, useRef, useState } from 'preact/hooks';
import type { IncomingMessage } from '../../src/core/events.ts';
import type { Status } from '../../src/server/protocol.ts';
import { oneLine } from '../../src/util/text.ts';
import type { ConversationRow } from '../conversation.ts';
import { splitAttachments } from '../format.ts';
import { useLoaded } from '../hooks.ts';
import { Call } from './call.tsx';
import { Icon, Problem } from './controls.tsx';
import { Diff } from './diff.tsx';
import { Images } from './images.tsx';
import { Inline, Markdown } from './markdown.tsx';

const MAX_DIFF_LINES = 16;

export function RowView({ row, session, isLive }: { row: ConversationRow; session: string; isLive: boolean }) {
  switch (row.kind) {
    case 'message':
      return <Message {...row.message} />;
    case 'reply':
      return (
        <>
          <Reply text={row.text} reasoning={row.reasoning} />
          {row.calls.length > 0 && (
            <ul class="calls" aria-label="Tool calls">
              {row.calls.map((call) => (
                <Call key={call.id} call={call} isLive={isLive} />
              ))}
            </ul>
          )}
        </>
      );
    case 'changes':
      return <Changes path={`/sessions/${session}/diff?seq=${row.seq}`} summary={row.summary} />;
    case 'intervention':
      return (
        <div class="catch" data-kind={row.intervention.unresolved ? 'unresolved' : row.intervention.kind}>
          <Icon name={row.intervention.kind} />
          <p>
            <b>{row.intervention.title}</b>{' '}
            <span>
              <Inline text={row.intervention.reason} />
            </span>
          </p>
        </div>
      );
    case 'note':
      return (
        <p class={`note ${row.tone}`}>
          <Icon name={row.tone === 'good' ? 'check' : 'warning'} />
          <span>{row.text}</span>
        </p>
      );
  }
}

function Reply({ text, reasoning }: { text: string; reasoning: string }) {
  return (
    <>
      {reasoning.trim() && (
        <details class="aside">
          <summary>
            <Icon name="chevron" />
            Reasoning
          </summary>
          <p class="verbatim">{reasoning}</p>
        </details>
      )}
      {text.trim() && <Markdown text={text} />}
    </>
  );
}

const WHEN_READ: Partial<Record<Status['state'], string>> = {
  running: 'The agent reads it before its next step.',
  paused: 'It answers nothing below. The agent reads it once you have.',
};

/** A message that is stored in the inbox, and not yet in the conversation. */
export function WaitingMessage({ text, state }: { text: string; state: Status['state'] | undefined }) {
  return (
    <article class="bubble" aria-label="You">
      <p class="verbatim">{text}</p>
      <small>Sent. {(state && WHEN_READ[state]) ?? 'The agent reads it when the session goes on.'}</small>
    </article>
  );
}

function Message({ from, text, images, report, delivers }: IncomingMessage) {
  if (from.kind === 'system') return <p class="note plain">{text}</p>;
  if (from.kind === 'agent' && from.relation !== 'parent') {
    return (
      <details class="aside agent-message">
        <summary>
          <Icon name="agent" />
          <b>{report ? `${from.name} ${report.outcome}` : `From ${from.name}`}</b>
          <span class="clip">
            <Inline text={oneLine(text, 200)} />
          </span>
        </summary>
        <Markdown text={text} />
      </details>
    );
  }
  const task = splitAttachments(text);
  return (
    <article class="bubble" aria-label={from.kind === 'user' ? 'You' : 'The parent agent'}>
      <p class="verbatim">{task.text}</p>
      {task.files.map((file, at) => (
        <details key={at} class="aside">
          <summary>
            <Icon name="file" />
            {file.name}
          </summary>
          <pre class="output">{file.text}</pre>
        </details>
      ))}
      <Images images={images} label="Attached image" />
      {from.kind === 'user' && delivers && <small>Sent, and delivered.</small>}
    </article>
  );
}

/** The server computes each diff on request, so it is fetched only once the row is near the viewport. */
function Changes({ path, summary }: { path: string; summary: string }) {
  const element = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  const { data, error } = useLoaded<{ diff: string }>(isNear ? path : undefined);
  useEffect(() => {
    const observer = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && setNear(true), {
      root: element.current?.closest('.thread'),
      rootMargin: '600px',
    });
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return (
    <div ref={element}>
      {data?.diff ? <Diff diff={data.diff} maxLines={MAX_DIFF_LINES} /> : <p class="note plain">Changed {summary}.</p>}
      <Problem text={error} />
    </div>
  );
}
