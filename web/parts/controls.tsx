// The small controls that every part of the page uses.

import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { AsyncAction } from '../hooks.ts';

/** SVG paths on a 16 by 16 grid. */
const PATHS = {
  add: 'M8 3v10M3 8h10',
  agent: 'M4 2.5v6A2.5 2.5 0 0 0 6.5 11H13M10.5 8.5 13 11l-2.5 2.5',
  attach: 'M12 5.5V10a4 4 0 0 1-8 0V4.7a2.7 2.7 0 0 1 5.4 0V10a1.4 1.4 0 0 1-2.8 0V5.5',
  back: 'M13 8H3M7 4 3 8l4 4',
  blocked: 'M5.7 2.5h4.6l3.2 3.2v4.6l-3.2 3.2H5.7l-3.2-3.2V5.7zM5.5 8h5',
  check: 'm3.5 8.5 3 3 6-7',
  chevron: 'm6 4 4 4-4 4',
  close: 'm4 4 8 8M12 4l-8 8',
  compaction: 'M3 8h10M8 1.5v4M6 3.8l2 2 2-2M8 14.5v-4M6 12.2l2-2 2 2',
  crash: 'M9 2 3.5 9H8l-1 5 5.5-7H8z',
  failover: 'M2.5 5h10M10 2.5 12.5 5 10 7.5M13.5 11h-10M6 8.5 3.5 11 6 13.5',
  file: 'M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5',
  folder: 'M2 4h4.5L8 5.5h6V13H2z',
  key: 'M8 8a2.8 2.8 0 1 0-4 4 2.8 2.8 0 0 0 4-4l5.5-5.5M11 5l2 2',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  person: 'M6 4v8M10 4v8',
  repair: 'M2.5 5h11M2.5 11h11M6 3v4M10 9v4',
  repeat: 'M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M4.2 11.8l7.6-7.6',
  retry: 'M13 8a5 5 0 1 1-1.7-3.8L13 5.7M13 2.5v3.2H9.8',
  rollback: 'M5.5 3 2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H7',
  send: 'M8 13V3M4 7l4-4 4 4',
  shield: 'M8 2 3 3.8V8c0 3 2.2 5 5 6 2.8-1 5-3 5-6V3.8zM5.8 8l1.6 1.6 2.8-3',
  stop: 'M4.5 4.5h7v7h-7z',
  theme: 'M13.3 9.5A5.5 5.5 0 0 1 6.5 2.7a5.5 5.5 0 1 0 6.8 6.8',
  warning: 'M8 2.5 14 13H2zM8 6.5v3M8 11.2v.1',
};

type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { icon: IconName; label: string; onClick(): void; class?: string }) {
  return (
    <button
      type="button"
      class={`icon-button ${props.class ?? ''}`}
      title={props.label}
      aria-label={props.label}
      onClick={props.onClick}
    >
      <Icon name={props.icon} />
    </button>
  );
}

/** The second click of a double click would land on whichever button has taken the place of the first. */
const isFirstClick = (event: MouseEvent): boolean => event.detail < 2;

interface ActionButtonProps {
  action: AsyncAction;
  work(): Promise<unknown>;
  /** A further class, such as `primary` or `danger`. */
  tone?: string;
  isDisabled?: boolean;
  children: ComponentChildren;
}

/** Runs `work` as the action, and is disabled while the action is busy. */
export function ActionButton({ action, work, tone, isDisabled, children }: ActionButtonProps) {
  return (
    <button
      type="button"
      class={`button ${tone ?? ''}`}
      disabled={action.isBusy || isDisabled}
      onClick={(event) => isFirstClick(event) && action.run(work)}
    >
      {children}
    </button>
  );
}

export interface Choice {
  label: string;
  /** The options to resume with. */
  resume: object;
}

interface ChoicesProps {
  choices: Choice[];
  isDisabled: boolean;
  /** Set where the first choice is no better than the others. */
  areEqual?: boolean;
  onChoose(resume: object): void;
  children?: ComponentChildren;
}

export function Choices({ choices, isDisabled, areEqual, onChoose, children }: ChoicesProps) {
  return (
    <div class="actions">
      {choices.map(({ label, resume }, at) => (
        <button
          key={label}
          type="button"
          class={at === 0 && !areEqual ? 'button primary' : 'button'}
          disabled={isDisabled}
          onClick={(event) => isFirstClick(event) && onChoose(resume)}
        >
          {label}
        </button>
      ))}
      {children}
    </div>
  );
}

export function Problem({ text }: { text: string | undefined }) {
  return text ? (
    <p class="problem" role="alert">
      <Icon name="warning" />
      <span>{text}</span>
    </p>
  ) : null;
}

export function Dialog({ title, onClose, children }: { title: string; onClose(): void; children: ComponentChildren }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => element.current?.showModal(), []);
  return (
    <dialog ref={element} aria-label={title} onClose={onClose}>
      <header>
        <h2>{title}</h2>
        <IconButton icon="close" label="Close" onClick={() => element.current?.close()} />
      </header>
      {children}
    </dialog>
  );
}
