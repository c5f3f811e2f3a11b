// A side panel, which in a narrow window slides over the conversation.
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Signal, useSignal } from '../signal.ts';
import { IconButton } from './controls.tsx';

type Name = 'sessions' | 'activity';

export const drawer = new Signal<Name | undefined>(undefined);

function close(): void {
  drawer.value = undefined;
}

/** While the panel covers the page, Tab stays within it, and Esc closes it and does nothing else. */
function holdKeys(panel: HTMLElement, event: KeyboardEvent): void {
  const isCovering = getComputedStyle(panel).position === 'absolute';
  if (!isCovering || document.querySelector('dialog[open]')) return;
  if (event.key === 'Escape') {
    event.stopPropagation();
    close();
  } else if (event.key === 'Tab') {
    const stops = [...panel.querySelectorAll<HTMLElement>('a[href], button:enabled, input, summary')];
    const [edge, wrapped] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
    if (document.activeElement !== edge && panel.contains(document.activeElement)) return;
    event.preventDefault();
    wrapped?.focus();
  }
}

export function Drawer({ name, label, children }: { name: Name; label: string; children: ComponentChildren }) {
  const isOpen = useSignal(drawer) === name;
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (!isOpen) return;
    const opener = document.activeElement;
    const onKey = (event: KeyboardEvent): void => void (element.current && holdKeys(element.current, event));
    element.current?.querySelector('button')?.focus();
    addEventListener('keydown', onKey, { capture: true });
    return () => {
      removeEventListener('keydown', onKey, { capture: true });
      if (opener instanceof HTMLElement && element.current?.contains(document.activeElement)) opener.focus();
    };
  }, [isOpen]);
  return (
    <>
      {isOpen && <div class={`scrim over-${name}`} aria-hidden="true" onClick={close} />}
      <aside ref={element} class={`drawer ${name}`} data-open={isOpen} aria-label={label}>
        <IconButton icon="close" class="closes-drawer" label="Close the panel" onClick={close} />
        {children}
      </aside>
    </>
  );
}
