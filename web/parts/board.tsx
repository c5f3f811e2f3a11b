// The home page's lists: what needs you, what is running and what is ready, or whatever a search finds.
import { useState } from 'preact/hooks';
import type { SessionRow } from '../../src/app/session-list.ts';
import { escapeControls, pluralize } from '../../src/util/text.ts';
import { askToNotify, permission } from '../attention.ts';
import { ago, baseName, usageFacts } from '../format.ts';
import { linkTo } from '../route.ts';
import { type Group, groupOf, readSeen, statusLabel } from '../sessions.ts';
import { useSignal } from '../signal.ts';
import { Review } from './review.tsx';

const PAGE_ROWS = 8;
const TITLES: Record<Group, string> = { needsYou: 'Needs you', running: 'Running', ready: 'Ready', earlier: 'Earlier' };

export function Board({ rows }: { rows: SessionRow[] }) {
  const [query, setQuery] = useState('');
  const [reviewing, setReviewing] = useState<string>();
  const mayAsk = useSignal(permission) === 'default';
  const seen = readSeen();
  const words = searchable(query).split(/\s+/).filter(Boolean);
  const found = rows.filter((row) => matches(row, words));
  const reviewed = rows.find(({ session }) => session === reviewing);

  return (
    <div class="board">
      <div class="inline-form">
        <input
          type="search"
          aria-label="Search sessions"
          placeholder="Search by task or folder"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        {mayAsk && (
          <button type="button" class="button" title="When a run needs you, or is ready" onClick={askToNotify}>
            Notify me
          </button>
        )}
      </div>
      {(Object.keys(TITLES) as Group[]).map((group) => {
        const members = found.filter((row) => groupOf(row, seen) === group);
        return members.length > 0 && <Section key={group} group={group} rows={members} onReview={setReviewing} />;
      })}
      {found.length === 0 && <p class="empty">No session matches that.</p>}
      {reviewed && <Review row={reviewed} onClose={() => setReviewing(undefined)} />}
    </div>
  );
}

/** Without case and accents. */
const searchable = (text: string): string => text.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();

function matches({ title, task, dir, session }: SessionRow, words: string[]): boolean {
  const text = words.length > 0 ? searchable([title, task, dir, session].join(' ')) : '';
  return words.every((word) => text.includes(word));
}

function Section({ group, rows, onReview }: { group: Group; rows: SessionRow[]; onReview(session: string): void }) {
  const [shown, setShown] = useState(PAGE_ROWS);
  return (
    <section data-group={group} aria-label={TITLES[group]}>
      <h2>
        {TITLES[group]} <span class="count">{rows.length}</span>
      </h2>
      <ul>
        {rows.slice(0, shown).map((row) => (
          <Card key={row.session} row={row} onReview={() => onReview(row.session)} />
        ))}
      </ul>
      {rows.length > shown && (
        <button type="button" class="link" onClick={() => setShown(shown * 4)}>
          Show more
        </button>
      )}
    </section>
  );
}

function Card({ row, onReview }: { row: SessionRow; onReview(): void }) {
  const { session, title, state, dir, worktree, changedFiles, verified, needsYou, updatedAt } = row;
  const hasWork = state !== 'running' && worktree !== 'discarded' && changedFiles > 0;
  const facts = [
    dir && baseName(dir),
    statusLabel(row),
    hasWork && pluralize(changedFiles, 'file'),
    row.usage.costUsd && usageFacts(row.usage).at(-1),
    updatedAt && ago(updatedAt),
  ];
  const message = row.problem ?? row.message;
  return (
    <li class="card">
      <span class="dot" data-state={needsYou && state === 'completed' ? 'paused' : state} />
      <a href={linkTo(session)}>
        <b class="clip">{title || session}</b>
        {message && <span>{escapeControls(message)}</span>}
        <small title={dir ?? undefined}>{facts.filter(Boolean).join(' · ')}</small>
      </a>
      {hasWork && state === 'completed' && (
        <small class={verified ? 'badge green' : 'badge'}>{verified ? 'checked' : 'not checked'}</small>
      )}
      {hasWork && (
        <button type="button" class={worktree === 'ready' ? 'button primary' : 'button'} onClick={onReview}>
          Review
        </button>
      )}
    </li>
  );
}
