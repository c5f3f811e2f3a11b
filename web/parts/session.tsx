import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Overview, Prompts, Status } from '../../src/server/protocol.ts';
import { oneLine, pluralize } from '../../src/util/text.ts';
import { connection, post } from '../api.ts';
import { useFeed } from '../feed.ts';
import { baseName, splitAttachments, usageFacts } from '../format.ts';
import { linkTo } from '../route.ts';
import { useSignal } from '../signal.ts';
import { interventionsOf, Subagents, Timeline } from './activity.tsx';
import { Composer, type Message } from './composer.tsx';
import { Icon, Problem } from './controls.tsx';
import { Drawer, drawer } from './drawer.tsx';
import { Pending, resume } from './pending.tsx';
import { Review } from './review.tsx';
import { Thread } from './thread.tsx';

interface Props {
  session: string;
  overview: Overview | undefined;
  commands: Prompts['commands'];
  menu: ComponentChildren;
}

export function Session({ session, overview, commands, menu }: Props) {
  const feed = useFeed(session);
  const [scrollTarget, setScrollTarget] = useState<{ seq: number }>();
  const [isReviewing, setReviewing] = useState(false);
  const isUp = useSignal(connection) === 'up';
  const { status, conversation } = feed;
  const agent = feed.agents.get(session);
  const state = isUp ? (agent?.state ?? status?.state) : 'offline';
  const interventions = interventionsOf(feed, session);

  function seek(seq: number): void {
    drawer.value = undefined;
    setScrollTarget({ seq });
  }

  return (
    <>
      <main>
        <header class="bar">
          {menu}
          {agent && (
            <a class="icon-button" href={linkTo(status?.session)} aria-label="Back to the main agent">
              <Icon name="back" />
            </a>
          )}
          <h1 class="clip">{agent?.path ?? (oneLine(splitAttachments(conversation.title).text, 200) || session)}</h1>
          <span class="state" role="status">
            {state && <span class="dot" data-state={state} />}
            {state}
          </span>
          {status && status.changes !== 'none' && (
            <button type="button" class="button" onClick={() => setReviewing(true)}>
              Changes
            </button>
          )}
          <button
            type="button"
            class="button opens-activity"
            aria-label="Show the timeline and subagents"
            onClick={() => {
              drawer.value = 'activity';
            }}
          >
            <Icon name="shield" />
            {interventions.length}
          </button>
        </header>
        {status ? (
          <Thread session={session} feed={feed} isLive={state === 'running'} scrollTarget={scrollTarget} />
        ) : (
          <div class="thread" />
        )}
        <div class="dock column">
          <Problem text={feed.problem} />
          {status && status.state !== 'running' && status.state !== 'completed' && (
            <Pending key={status.revision} status={status} providers={overview?.providers ?? []} />
          )}
          {status && !agent && <Input status={status} commands={commands} />}
          {status && <Footer {...status} />}
        </div>
      </main>
      <Drawer name="activity" label="Activity">
        <div class="activity-body">
          <Subagents agents={[...feed.agents.values()]} open={session} />
          <Timeline interventions={interventions} onSeek={seek} />
          {Boolean(status?.warnings.length) && (
            <section aria-label="Warnings">
              <h2>Warnings</h2>
              {status?.warnings.map((warning) => (
                <p key={warning} class="warning">
                  {warning}
                </p>
              ))}
            </section>
          )}
        </div>
      </Drawer>
      {isReviewing && status && <Review status={status} onClose={() => setReviewing(false)} />}
    </>
  );
}

/** In a paused run, a message answers the pause. Otherwise it starts the next run. */
function Input({ status, commands }: { status: Status; commands: Prompts['commands'] }) {
  const { session, state, here, request } = status;
  const isPaused = state === 'paused';

  async function send(message: Message): Promise<void> {
    if (!isPaused) return post(`/sessions/${session}/runs`, message);
    if (message.attachments.length > 0) throw new Error('An answer is text alone. Attach files to your next task.');
    const response = await resume(status, { answer: message.text });
    if (response.request) throw new Error(response.request.message);
  }

  function placeholder(): string {
    if (state === 'running') return here ? 'Working. Esc stops it.' : 'Running in another process.';
    if (!isPaused) return 'Send a follow-up';
    return request?.kind === 'clarification' ? 'Type your answer' : 'Or say what to do instead';
  }

  return (
    <Composer
      draftKey={session}
      placeholder={placeholder()}
      commands={isPaused ? [] : commands}
      isRunning={state === 'running'}
      onSend={send}
      onStop={here ? () => post(`/sessions/${session}/stop`) : undefined}
    />
  );
}

function Footer({ model, location, steps, usage }: Status) {
  return (
    <footer class="facts">
      <span class="clip" title={location}>
        {[location && baseName(location), model].filter(Boolean).join(' · ')}
      </span>
      <span title="Tokens, cache hits and approximate cost of the whole session, with its subagents">
        {[pluralize(steps, 'step'), ...usageFacts(usage)].join(' · ')}
      </span>
    </footer>
  );
}
