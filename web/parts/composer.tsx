import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { LIMITS, MB } from '../../src/core/limits.ts';
import type { Prompts } from '../../src/server/protocol.ts';
import { useAction } from '../hooks.ts';
import { Icon, IconButton, Problem } from './controls.tsx';

export interface Message {
  text: string;
  attachments: { name: string; data: string }[];
}

interface Props {
  /** The key under which unsent text is kept across a reload. */
  draftKey: string;
  placeholder: string;
  commands: Prompts['commands'];
  /** Text to put in the input. Pass a new object to insert the same text again. */
  prefill?: { text: string };
  /** During a run, the user can type but not send. */
  isRunning?: boolean;
  onSend(message: Message): Promise<unknown>;
  onStop?(): Promise<unknown>;
}

export function Composer({ draftKey, placeholder, commands, prefill, isRunning, onSend, onStop }: Props) {
  const storageKey = `belay-unsent:${draftKey}`;
  const [text, setText] = useState(() => sessionStorage.getItem(storageKey) ?? '');
  const [files, setFiles] = useState<File[]>([]);
  const [choice, setChoice] = useState(0);
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const action = useAction();
  const matches = /^\/\S*$/.test(text) ? commands.filter(({ name }) => `/${name}`.startsWith(text.toLowerCase())) : [];

  function write(next: string): void {
    setText(next);
    setChoice(0);
    try {
      sessionStorage.setItem(storageKey, next);
    } catch {
      // Too large to keep over a reload, which doesn't stop it from being sent.
      sessionStorage.removeItem(storageKey);
    }
  }

  useLayoutEffect(() => {
    if (prefill) write(prefill.text);
    input.current?.focus();
  }, [prefill]);

  useLayoutEffect(() => {
    input.current?.style.setProperty('height', 'auto');
    input.current?.style.setProperty('height', `${input.current.scrollHeight}px`);
  }, [text]);

  function submit(event: Event): void {
    event.preventDefault();
    if (isRunning || !text.trim()) return;
    void action.run(async () => {
      await onSend({ text, attachments: await Promise.all(files.map(encode)) });
      // Keep whatever was typed while the message was being sent.
      const now = input.current?.value ?? text;
      write(now.startsWith(text) ? now.slice(text.length) : now);
      setFiles((all) => all.filter((file) => !files.includes(file)));
    });
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing || event.shiftKey) return;
    const move = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    const chosen = matches[choice];
    if (chosen && (move !== undefined || event.key === 'Tab' || event.key === 'Enter')) {
      event.preventDefault();
      if (move === undefined) write(`/${chosen.name} `);
      else setChoice((choice + move) % matches.length);
    } else if (event.key === 'Enter') submit(event);
    else if (event.key === 'Escape' && onStop) void action.run(onStop);
  }

  function attach(event: Event, given: FileList | null | undefined): void {
    const added = [...(given ?? [])];
    if (added.length === 0) return;
    event.preventDefault();
    setFiles((all) => [...all, ...added]);
  }

  return (
    <form
      class="composer"
      aria-label="Composer"
      onSubmit={submit}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attach(event, event.dataTransfer?.files)}
    >
      <Problem text={action.error} />
      {matches.length > 0 && (
        <div class="commands" id="commands" role="listbox" aria-label="Commands">
          {matches.map(({ name, argumentHint, description }, at) => (
            <button
              key={name}
              id={`command-${at}`}
              type="button"
              role="option"
              tabIndex={-1}
              aria-selected={at === choice}
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => write(`/${name} `)}
            >
              <code>{`/${name} ${argumentHint}`}</code>
              <span class="clip">{description}</span>
            </button>
          ))}
        </div>
      )}
      {files.length > 0 && (
        <ul class="attached" aria-label="Attachments">
          {files.map((file, at) => (
            <li key={at}>
              <span class="clip">{file.name}</span>
              <IconButton icon="close" label={`Remove ${file.name}`} onClick={() => setFiles(files.toSpliced(at, 1))} />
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
          onPaste={(event) => event.clipboardData?.getData('text') || attach(event, event.clipboardData?.files)}
        />
        {onStop ? (
          <IconButton icon="stop" class="solid" label="Stop" onClick={() => action.run(onStop)} />
        ) : (
          <button type="submit" class="icon-button solid" aria-label="Send" disabled={isRunning || !text.trim()}>
            <Icon name="send" />
          </button>
        )}
      </div>
    </form>
  );
}

function encode(file: File): Promise<Message['attachments'][number]> {
  const { name, size } = file;
  return new Promise((resolve, reject) => {
    if (size > LIMITS.attachmentBytes)
      throw new Error(`${name} is larger than ${LIMITS.attachmentBytes / MB} MB, the limit.`);
    const reader = new FileReader();
    reader.onload = () => resolve({ name, data: String(reader.result).split(';base64,')[1] ?? '' });
    reader.onerror = () => reject(new Error(`${name} can't be read. Is it a folder?`));
    reader.readAsDataURL(file);
  });
}
