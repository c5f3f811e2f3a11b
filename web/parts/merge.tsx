// The end of a review of work in a worktree: merge it, discard it, or take a merge back.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { MergeResult, UndoneMerge } from '../../src/app/review-types.ts';
import type { SessionRow } from '../../src/app/session-list.ts';
import { stripControls } from '../../src/cli/terminal/sanitize.ts';
import { escapeControls, pluralize } from '../../src/util/text.ts';
import { post } from '../api.ts';
import { baseName } from '../format.ts';
import { useAction } from '../hooks.ts';
import { reloadSessions } from '../sessions.ts';
import { ActionButton, Problem } from './controls.tsx';

interface Props {
  row: SessionRow;
  /** Of the work that is shown. Undefined until it is. */
  revision: number | undefined;
  onClose(): void;
}

export function MergeActions({ row: { session, state, worktree, dir }, revision, onClose }: Props) {
  const action = useAction();
  const [report, setReport] = useState<ComponentChildren>();
  const [warnings, setWarnings] = useState<string[]>([]);
  const [isDiscarding, setDiscarding] = useState(false);
  const folder = baseName(dir ?? '');
  const isRefused = worktree === 'conflict' || worktree === 'check_failed';
  const unfinished = state !== 'completed';

  async function send<Result>(route: string, body: object, describe: (result: Result) => ComponentChildren) {
    setReport(undefined);
    const result = await post<Result & { warnings: string[] }>(`/sessions/${session}/${route}`, body);
    await reloadSessions();
    setDiscarding(false);
    setWarnings(result.warnings);
    setReport(describe(result));
  }
  const merge = () => send<MergeResult>('merge', { revision, unfinished }, (result) => describeMerge(result, folder));
  const discard = () => send('discard', { revision }, () => <b>Discarded. Your folder is as it was.</b>);
  const unmerge = () => send('unmerge', {}, describeUnmerge);
  const sync = () => send('sync', {}, () => undefined).then(onClose);

  const button = (label: string, work: () => Promise<unknown>, tone = '') => (
    <ActionButton
      key={label}
      action={action}
      work={work}
      tone={tone}
      isDisabled={state === 'running' || revision === undefined}
    >
      {label}
    </ActionButton>
  );

  function choices(): [hint: string, ...buttons: ComponentChildren[]] {
    if (worktree === 'discarded') return ['This work was discarded.'];
    if (worktree === 'merged') return [`This work is in ${folder}.`, button('Undo the merge', unmerge)];
    if (isDiscarding) {
      const keep = button('Keep it', async () => setDiscarding(false));
      return ["Delete this work? That can't be undone.", button('Delete the work', discard, 'danger'), keep];
    }
    return [
      state === 'running' ? 'It is still running.' : `${folder} is untouched until you merge.`,
      button('Discard', async () => setDiscarding(true)),
      button(unfinished ? 'Merge unfinished' : 'Merge', merge, isRefused ? '' : 'primary'),
      isRefused && button(`Have the agent ${worktree === 'conflict' ? 'settle' : 'mend'} it`, sync, 'primary'),
    ];
  }
  const [hint, ...buttons] = choices();

  return (
    <>
      <div class="outcome" role="status">
        {report}
        {warnings.map((warning) => (
          <p key={warning} class="muted">
            {warning}
          </p>
        ))}
      </div>
      <Problem text={action.error} />
      <div class="actions dialog-actions">
        {action.isBusy && <span class="spinner" />}
        <p class="muted">{action.isBusy ? 'Working. A merge runs your check first.' : hint}</p>
        {buttons}
      </div>
    </>
  );
}

const listed = (paths: string[]) => <pre class="output">{paths.map(escapeControls).join('\n')}</pre>;

function describeMerge(result: MergeResult, folder: string): ComponentChildren {
  if (result.outcome === 'conflict') {
    return [<b key="title">Nothing was merged. The work conflicts with your folder in:</b>, listed(result.conflicts)];
  }
  if (result.outcome === 'check_failed') {
    return (
      <>
        <b>Nothing was merged.</b>
        <pre class="output">{stripControls(result.message)}</pre>
      </>
    );
  }
  const { outcome, changed, verified, setAside } = result;
  if (outcome === 'already_merged') return <b>It had been merged already.</b>;
  return (
    <p>
      <b>{`Merged ${pluralize(changed.length, 'file')} into ${folder}.`}</b>
      {verified && ' Your check passed on the result.'}
      {setAside && ` What commands made and git ignores is kept in ${setAside}.`}
    </p>
  );
}

function describeUnmerge({ conflicts }: UndoneMerge): ComponentChildren {
  if (conflicts.length === 0) return <b>Took the merge back. The work is in its worktree again.</b>;
  return [<b key="title">Nothing was changed, as you have since changed the merge's lines in:</b>, listed(conflicts)];
}
