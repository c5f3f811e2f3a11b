import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Overview, Prompts, Status } from '../../src/server/protocol.ts';
import { oneLine, pluralize } from '../../src/util/text.ts';
import { ApiError, connection, post } from '../api.ts';
import { useFeed } from '../feed.ts';
import { baseName, splitAttachments, usageFacts } from '../format.ts';
import { linkTo } from '../route.ts';
import { isClosed, useSessionRow } from '../sessions.ts';
import { useSignal } from '../signal.ts';
import { interventionsOf, Subagents, Timeline } from './activity.tsx';
import { Composer, type Message } from './composer.tsx';
import { Icon, Problem } from './controls.tsx';
import { Drawer, drawer } from './drawer.tsx';
import { History, historyCommands, openHistoryCommand } from './history.tsx';
import { answerTo, needsUser, PendingPanels, resume } from './pending.tsx';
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
  const row = useSessionRow(session);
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
          <h1 class="clip">
            {agent?.path ?? (row?.title || oneLine(splitAttachments(conversation.title).text, 200) || session)}
          </h1>
          <span class="state" role="status">
            {state && <span class="dot" data-state={state} />}
            {state}
          </span>
          {status && !agent && <History status={status} rows={conversation.rows} />}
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
          <Thread
            session={session}
            feed={feed}
            isLive={state === 'running' && !conversation.isSuspended}
            scrollTarget={scrollTarget}
          />
        ) : (
          <div class="thread" />
        )}
        <div class="dock column">
          <Problem text={feed.problem} />
          {row && isClosed(row) && <p class="muted">This work was {row.worktree}.</p>}
          {status && needsUser(status) && !(row && isClosed(row)) && (
            <PendingPanels status={status} providers={overview?.providers ?? []} />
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
    </>
  );
}

/**
 * A message corrects a run that is open, and otherwise starts the next. It answers the main agent's question, or a
 * pause, only if it was begun with that on the page, and it never answers an approval.
 */
function Input({ status, commands }: { status: Status; commands: Prompts['commands'] }) {
  const { session, state, revision, request } = status;
  const isOpen = state === 'running' || state === 'paused';
  const [call] = request?.calls ?? [];
  const question = request?.kind === 'clarification' && !call?.agent ? call?.id : undefined;
  const takesAdvice = state === 'paused' && request?.kind !== 'approval' && !call;
  const asking = question ?? (takesAdvice ? `revision ${revision}` : undefined);

  async function send(message: Message, key: string, replyTo?: string): Promise<unknown> {
    if (openHistoryCommand(message.text, commands)) return;
    const startRun = () => post(`/sessions/${session}/runs`, message, key);
    if (!isOpen) return startRun();
    if (message.attachments.length > 0) throw new Error('A run that is under way takes text alone. Remove the files.');
    const command = commands.find(({ name }) => message.text.trim().split(/\s/, 1)[0] === `/${name}`);
    if (command) throw new Error(`/${command.name} starts a task, so it has to wait until this run has ended.`);
    if (request && asking && replyTo === asking) {
      const { request: waiting } = await resume(status, answerTo(request, message.text), key);
      if (waiting) throw new Error(waiting.message);
      return;
    }
    return post(`/sessions/${session}/messages`, { text: message.text }, key).catch((error: unknown) => {
      // The run ended before the message could reach it.
      if (error instanceof ApiError && error.status === 409) return startRun();
      throw error;
    });
  }

  function placeholder(): string {
    if (question) return 'Type your answer';
    if (takesAdvice) return 'Or say what to do instead';
    if (state === 'paused') return 'Add a note for the next step';
    return state === 'running' ? 'Send a correction' : 'Send a follow-up';
  }

  return (
    <Composer
      draftKey={session}
      placeholder={placeholder()}
      commands={[...(isOpen ? [] : commands), ...historyCommands(commands)]}
      asking={asking}
      onSend={send}
      onStop={state === 'running' ? () => post(`/sessions/${session}/stop`) : undefined}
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
