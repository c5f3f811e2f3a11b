// The side panel: the tree of subagents, and each time that Belay stepped in.
import { useState } from 'preact/hooks';
import type { Intervention } from '../../src/server/interventions.ts';
import type { AgentUpdate } from '../../src/server/protocol.ts';
import { pluralize } from '../../src/util/text.ts';
import type { Feed } from '../feed.ts';
import { clock } from '../format.ts';
import { linkTo } from '../route.ts';
import { Icon } from './controls.tsx';
import { Inline } from './markdown.tsx';

const PAGE_SIZE = 100;

type TimelineItem = Intervention & { agent?: AgentUpdate };

/** The interventions in the open session and in the subagents under it, oldest first. */
export function interventionsOf({ conversation, agents }: Feed, session: string): TimelineItem[] {
  const own = agents.get(session);
  const below = [...agents.values()].filter(({ path }) => !own || path.startsWith(`${own.path}/`));
  const theirs = below.flatMap((agent) => agent.marks.map((intervention) => ({ ...intervention, agent })));
  return [...conversation.interventions, ...theirs].sort((a, b) => a.at - b.at);
}

export function Timeline({ interventions, onSeek }: { interventions: TimelineItem[]; onSeek(seq: number): void }) {
  const [shown, setShown] = useState(PAGE_SIZE);
  return (
    <section aria-label="Timeline">
      <h2>What Belay caught {interventions.length > 0 && <span class="count">{interventions.length}</span>}</h2>
      {interventions.length === 0 && (
        <p class="empty">
          Nothing so far. Each retry, rollback, refused repeat and blocked stop shows here, with its reason.
        </p>
      )}
      {interventions.length > shown && (
        <button type="button" class="button earlier" onClick={() => setShown(shown + PAGE_SIZE)}>
          Show earlier
        </button>
      )}
      <ol class="timeline">
        {interventions.slice(-shown).map(({ seq, at, kind, title, reason, unresolved, agent }) => (
          <li key={`${agent?.session}/${seq}`} data-kind={unresolved ? 'unresolved' : kind}>
            <button type="button" onClick={() => (agent ? location.assign(linkTo(agent.session)) : onSeek(seq))}>
              <span class="knot">
                <Icon name={kind} />
              </span>
              <b>{title}</b>
              <span class="reason" title={reason}>
                <Inline text={reason} />
              </span>
              <small>{[clock(at), agent?.path].filter(Boolean).join(' · ')}</small>
            </button>
          </li>
        ))}
      </ol>
    </section>
  );
}

export function Subagents({ agents, open }: { agents: AgentUpdate[]; open: string }) {
  return agents.length > 0 ? (
    <section aria-label="Subagents">
      <h2>
        Subagents <span class="count">{agents.length}</span>
      </h2>
      <Branch agents={agents} open={open} prefix="" />
    </section>
  ) : null;
}

function Branch({ agents, open, prefix }: { agents: AgentUpdate[]; open: string; prefix: string }) {
  const children = agents.filter(({ path }) => path.startsWith(prefix) && !path.includes('/', prefix.length));
  return children.length > 0 ? (
    <ul class="tree">
      {children.map(({ session, path, type, state, steps, tools }) => (
        <li key={session}>
          <a class="item" href={linkTo(session)} aria-current={session === open ? 'page' : undefined}>
            <span class="dot" data-state={state} />
            <span class="clip">
              {path.slice(prefix.length)} <span class="muted">{type}</span>
            </span>
            <small class="clip">
              {[state, pluralize(steps, 'step'), ...(state === 'running' ? tools : [])].join(' · ')}
            </small>
          </a>
          <Branch agents={agents} open={open} prefix={`${path}/`} />
        </li>
      ))}
    </ul>
  ) : null;
}
