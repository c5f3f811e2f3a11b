import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { stripControls } from '../../src/cli/terminal/sanitize.ts';
import type { ConversationRow } from '../conversation.ts';
import type { Feed } from '../feed.ts';
import { StepActions } from './history.tsx';
import { RowView, WaitingMessage } from './rows.tsx';

/** A long session shows only this many of its last rows at first, and as many more on each request. */
const PAGE_ROWS = 60;
const NEAR_END_PIXELS = 40;

interface Props {
  session: string;
  feed: Feed;
  isLive: boolean;
  /** An entry to scroll to. Pass a new object to scroll to the same entry again. */
  scrollTarget: { seq: number } | undefined;
}

export function Thread({ session, feed: { conversation, draft, output, status }, isLive, scrollTarget }: Props) {
  const { rows } = conversation;
  const waiting =
    status?.session === session ? status.messages.filter(({ id }) => !conversation.delivered.has(id)) : [];
  const scroller = useRef<HTMLDivElement>(null);
  const followsEnd = useRef(true);
  const lastTop = useRef(0);
  const [firstRequested, setFirstRequested] = useState(Number.POSITIVE_INFINITY);
  const firstOfLastPage = useRef(0);
  // Old rows are dropped only while the view is at the end, so never while the user is reading them.
  if (followsEnd.current) firstOfLastPage.current = Math.max(0, rows.length - PAGE_ROWS);
  const targetRow = scrollTarget ? rows.findLastIndex(({ seq }) => seq <= scrollTarget.seq) : Number.POSITIVE_INFINITY;
  const first = Math.max(0, Math.min(firstRequested, firstOfLastPage.current, targetRow));

  useEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    const observer = new ResizeObserver(() => {
      if (followsEnd.current) element.scrollTop = element.scrollHeight;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    const row = scroller.current?.querySelector<HTMLElement>(`[data-row="${targetRow}"]`);
    if (!row) return;
    followsEnd.current = false;
    row.scrollIntoView({ block: 'center' });
    row.focus({ preventScroll: true });
  }, [scrollTarget]);

  // A new message of the user's scrolls to the end, wherever they were reading.
  const lastTask = rows.findLast(
    (row) => row.kind === 'message' && row.message.from.kind === 'user' && !row.message.delivers,
  );
  useLayoutEffect(() => {
    followsEnd.current = true;
  }, [lastTask, status?.messages.at(-1)?.id]);

  // Only scrolling up stops following the end. Distance alone can't tell, as growing content adds distance too.
  function trackScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void {
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) followsEnd.current = true;
    else if (scrollTop < lastTop.current) followsEnd.current = false;
    lastTop.current = scrollTop;
  }

  const isStopped = status?.state === 'stopped' || status?.state === 'paused';
  const hasDraft = (status?.here || isStopped) && Boolean(draft.text || draft.reasoning);
  // The draft stands where its row will be, so that the same elements, and a selection in them, stay when it ends.
  const draftRow: ConversationRow = { seq: 0, kind: 'reply', ...draft, calls: [] };
  const shown = hasDraft ? [...rows.slice(first), draftRow] : rows.slice(first);
  return (
    <div class="thread" ref={scroller} onScroll={(event) => trackScroll(event.currentTarget)}>
      <div class="column">
        {first > 0 && (
          <button type="button" class="button earlier" onClick={() => setFirstRequested(first - PAGE_ROWS)}>
            Show earlier steps
          </button>
        )}
        <div class="rows" role="log" aria-label="Conversation">
          {shown.map((row, at) => (
            <div
              key={first + at}
              class={`row ${row.kind} ${row === draftRow ? 'draft' : ''}`}
              aria-busy={isLive && row === draftRow}
              data-row={first + at}
              tabIndex={-1}
            >
              <RowView row={row} session={session} isLive={isLive} />
              {row.kind === 'reply' && !isLive && status?.session === session && <StepActions {...row} />}
            </div>
          ))}
        </div>
        {isLive && conversation.hasOpenCalls && output && <pre class="output">{stripControls(output)}</pre>}
        {hasDraft && isStopped && (
          <p class="note plain working">Stopped in mid-reply. The model won't see this part.</p>
        )}
        {isLive && !(hasDraft && draft.text) && !conversation.hasOpenCalls && (
          <p class="note plain working">
            <span class="spinner" />
            {conversation.isChecking ? 'Running your check' : 'Working'}
          </p>
        )}
        {waiting.map(({ id, text }) => (
          <WaitingMessage key={id} text={text} state={status?.state} />
        ))}
      </div>
    </div>
  );
}
