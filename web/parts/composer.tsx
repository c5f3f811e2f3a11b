import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../src/core/errors.ts';
import type { Prompts } from '../../src/server/protocol.ts';
import { ApiError } from '../api.ts';
import { type Attachment, useDraft } from '../draft.ts';
import { useAction } from '../hooks.ts';
import { Icon, IconButton, Problem } from './controls.tsx';
import { drawer } from './drawer.tsx';

export interface Message {
  text: string;
  attachments: Attachment[];
}

interface Props {
  /** The name under which the unsent message is kept across a reload. */
  draftKey: string;
  placeholder: string;
  commands: Prompts['commands'];
  /** Text to add to the input. Pass a new object to add the same text again. */
  prefill?: { text: string };
  /** Names what the page is asking. `onSend` gets the one that stood when the message was begun. */
  asking?: string;
  /** `key` is the message's Idempotency-Key. */
  onSend(message: Message, key: string, replyTo?: string): Promise<unknown>;
  onStop?(): Promise<unknown>;
}

export function Composer({ draftKey, placeholder, commands, prefill, asking, onSend, onStop }: Props) {
  const { draft, text, attachments } = useDraft(draftKey);
  /** The highlighted command. Undefined once the user has closed the list. */
  const [choice, setChoice] = useState<number | undefined>(0);
  const [problem, setProblem] = useState<string>();
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const lastPrefill = useRef('');
  const sending = useAction();
  const isListing = choice !== undefined && /^\/\S*$/.test(text);
  const matches = isListing ? commands.filter(({ name }) => `/${name}`.startsWith(text.toLowerCase())) : [];

  function write(next: string): void {
    draft.write(next, asking);
    setChoice(0);
    setProblem(undefined);
  }

  useLayoutEffect(() => {
    if (prefill) {
      // One suggestion replaces another, but never what the user typed.
      const typed = text.endsWith(lastPrefill.current) ? text.slice(0, text.length - lastPrefill.current.length) : text;
      write([typed.trimEnd(), prefill.text].filter(Boolean).join('\n'));
      lastPrefill.current = prefill.text;
    }
    if (!drawer.value) input.current?.focus();
  }, [prefill]);

  useLayoutEffect(() => {
    input.current?.style.setProperty('height', 'auto');
    input.current?.style.setProperty('height', `${input.current.scrollHeight}px`);
  }, [text]);

  // A complaint about Stop is out of date once the run has stopped, or has started again.
  useEffect(() => setProblem(undefined), [Boolean(onStop)]);

  async function send(): Promise<void> {
    const attachments = await draft.whenRead();
    const { text, key, replyTo } = draft.writing.value;
    if (!text.trim()) return;
    await onSend({ text, attachments }, key, replyTo).catch((error: unknown) => {
      // The first reply was lost, and the session has moved on since, so this attempt took another route.
      const wasSent = error instanceof ApiError && error.status === 422;
      throw wasSent ? new Error('This message has already been sent. Edit it to send it again.') : error;
    });
    // Keep whatever was typed while the message was being sent.
    const now = draft.writing.value.text;
    write(now.startsWith(text) ? now.slice(text.length) : now);
    if (attachments.length > 0) await draft.detach(attachments);
  }

  function submit(event: Event): void {
    event.preventDefault();
    setProblem(undefined);
    void sending.run(send);
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing || event.shiftKey) return;
    const chosen = matches[choice ?? 0];
    if (!chosen && event.key === 'Enter') submit(event);
    if (!chosen) return;
    const move = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (move !== undefined) setChoice(((choice ?? 0) + move) % matches.length);
    else if (event.key === 'Tab' || event.key === 'Enter') write(`/${chosen.name} `);
    else if (event.key === 'Escape') setChoice(undefined);
    else return;
    event.preventDefault();
  }

  function attach(event: Event, given: FileList | null | undefined): void {
    if (!given?.length) return;
    event.preventDefault();
    setProblem(undefined);
    draft.attach([...given]).catch((error: unknown) => setProblem(messageOf(error)));
  }

  return (
    <form
      class="composer"
      aria-label="Composer"
      onSubmit={submit}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attach(event, event.dataTransfer?.files)}
    >
      <Problem text={problem ?? sending.error} />
      {matches.length > 0 && <CommandList commands={matches} choice={choice} onPick={(name) => write(`/${name} `)} />}
      {attachments.length > 0 && (
        <ul class="attached" aria-label="Attachments">
          {attachments.map((file, at) => (
            <li key={at}>
              <span class="clip">{file.name}</span>
              <IconButton icon="close" label={`Remove ${file.name}`} onClick={() => draft.detach([file])} />
            </li>
          ))}
        </ul>
      )}
      <div class="field">
        <IconButton icon="attach" label="Attach files" onClick={() => picker.current?.click()} />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={(event) => {
            attach(event, event.currentTarget.files);
            event.currentTarget.value = '';
          }}
        />
        <textarea
          ref={input}
          rows={1}
          value={text}
          placeholder={placeholder}
          aria-label="Message"
          aria-controls={matches.length > 0 ? 'commands' : undefined}
          aria-activedescendant={matches.length > 0 ? `command-${choice}` : undefined}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={onKeyDown}
          onBlur={() => setChoice(undefined)}
          onPaste={(event) => event.clipboardData?.getData('text') || attach(event, event.clipboardData?.files)}
        />
        {onStop && <StopButton onStop={onStop} onProblem={setProblem} />}
        <button
          type="submit"
          class="icon-button solid"
          aria-label={sending.isBusy ? 'Sending' : 'Send'}
          disabled={sending.isBusy || !text.trim()}
        >
          {sending.isBusy ? <span class="spinner" /> : <Icon name="send" />}
        </button>
      </div>
    </form>
  );
}

/** Beside Send and never in its place, where a double click would hit it. Esc does the same anywhere on the page. */
function StopButton({ onStop, onProblem }: { onStop(): Promise<unknown>; onProblem(problem: string): void }) {
  const stopping = useAction();
  const stop = () => stopping.run(() => onStop().catch((error: unknown) => onProblem(messageOf(error))));
  useLayoutEffect(() => {
    function onKey(event: KeyboardEvent): void {
      // The key first closes whatever is open.
      const isTaken = event.defaultPrevented || event.isComposing || document.querySelector(':modal');
      if (event.key === 'Escape' && !event.repeat && !isTaken) void stop();
    }
    document.addEventListener('keydown', onKey);
    return () => document.removeEventListener('keydown', onKey);
  }, []);
  return (
    <button type="button" class="icon-button stop" title="Stop (Esc)" aria-label="Stop" onClick={stop}>
      {stopping.isBusy ? <span class="spinner" /> : <Icon name="stop" />}
    </button>
  );
}

function CommandList(props: { commands: Prompts['commands']; choice?: number; onPick(name: string): void }) {
  const { commands, choice, onPick } = props;
  useEffect(() => {
    document.getElementById(`command-${choice}`)?.scrollIntoView({ block: 'nearest' });
  }, [choice]);
  return (
    // The focus stays in the input, also when the scroll bar is dragged, since the list closes once it leaves.
    <div class="commands" id="commands" role="listbox" aria-label="Commands" onMouseDown={(e) => e.preventDefault()}>
      {commands.map(({ name, argumentHint, description }, at) => (
        <button
          key={name}
          id={`command-${at}`}
          type="button"
          role="option"
          tabIndex={-1}
          aria-selected={at === choice}
          onClick={() => onPick(name)}
        >
          <code>{`/${name} ${argumentHint}`}</code>
          <span class="clip">{description}</span>
        </button>
      ))}
    </div>
  );
}
