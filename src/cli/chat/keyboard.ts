// Tells keys from pasted text, so that a line break in a paste never sends anything.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: a terminal sends its keys as control characters
import { emitKeypressEvents, type Interface, type Key } from 'node:readline';
import { PassThrough } from 'node:stream';
import { stripControls } from '../terminal/sanitize.ts';

const PASTE_START = '\x1b[200~';
const PASTE_END = '\x1b[201~';
/** Input that arrives with shorter gaps than this is one burst. Nobody types that fast, so it may be a paste. */
const BURST_MS = 12;
/** How long to wait for PASTE_END. Without a limit, a paste whose end got lost would swallow all later keys. */
const PASTE_TIMEOUT_MS = 2000;
/** Other keys begin with Esc's byte too. Node's own wait for the rest, half a second, makes Esc feel broken. */
const ESCAPE_MS = 100;
/** For terminals that don't mark pastes: a burst with text on both sides of a line break counts as one. */
const LOOKS_PASTED = /[^\0-\x08\n-\x1f][\r\n]+[^\0-\x08\n-\x1f]/;

interface Listener {
  /** `text` is empty for a key that types nothing. `chord` names the key, as in `return`, `ctrl-c` or `alt-left`. */
  key(chord: string, text: string): void;
  paste(text: string): void;
}

export function listenToKeyboard(input: NodeJS.ReadStream, listener: Listener): void {
  const keys = new PassThrough();
  emitKeypressEvents(keys, { escapeCodeTimeout: ESCAPE_MS } as unknown as Interface);
  keys.on('keypress', (typed: string | undefined, { name = '', ctrl, meta }: Key) => {
    if (name === 'escape') return listener.key(name, '');
    const chord = (ctrl ? 'ctrl-' : '') + (meta ? 'alt-' : '') + (name === 'enter' ? 'return' : name);
    listener.key(chord, ctrl || meta ? '' : stripControls(typed ?? '').replace(/[\t\n]/, ''));
  });

  let burst = '';
  /** The end of the last chunk, which may hold half a marker. */
  let overlap = '';
  let isMidPaste = false;
  let timer: NodeJS.Timeout | undefined;
  const paste = (text: string): void => listener.paste(stripControls(text.replace(/\r\n?/g, '\n')));

  function deliver(): void {
    let rest = burst;
    [burst, overlap, isMidPaste] = ['', '', false];
    while (rest) {
      const [unmarked, fromPaste] = cutAt(rest, PASTE_START);
      if (LOOKS_PASTED.test(unmarked)) paste(unmarked);
      else if (unmarked) keys.emit('data', Buffer.from(unmarked));
      const [pasted, after] = cutAt(fromPaste, PASTE_END);
      if (pasted) paste(pasted);
      rest = after;
    }
  }

  input.setEncoding('utf8').on('data', (chunk: string) => {
    burst += chunk;
    clearTimeout(timer);
    const fresh = overlap + chunk;
    const [start, end] = [fresh.lastIndexOf(PASTE_START), fresh.lastIndexOf(PASTE_END)];
    if (start !== end) isMidPaste = start > end;
    overlap = fresh.slice(1 - PASTE_END.length);
    timer = setTimeout(deliver, isMidPaste ? PASTE_TIMEOUT_MS : BURST_MS);
  });
  input.resume();
}

function cutAt(text: string, marker: string): [before: string, after: string] {
  const at = text.indexOf(marker);
  return at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + marker.length)];
}
