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

export function Drawer({ name, label, children }: { name: Name; label: string; children: ComponentChildren }) {
  const isOpen = useSignal(drawer) === name;
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (!isOpen) return;
    const opener = document.activeElement;
    const onKey = (event: KeyboardEvent): void => void (event.key === 'Escape' && close());
    element.current?.querySelector('button')?.focus();
    addEventListener('keydown', onKey);
    return () => {
      removeEventListener('keydown', onKey);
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
