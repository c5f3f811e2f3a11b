import { closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { LIMITS, MB } from '../core/limits.ts';
import type { Redactor } from '../core/redaction.ts';
import { head, tail } from '../core/text.ts';

/** Leaves room in a result for the marker and for a line on how the command ended. */
const KEPT_CHARS = LIMITS.resultChars - 2000;
/** Kept beyond each cut until the end, so that a secret which is learnt late isn't cut in half. */
const MARGIN_CHARS = 4000;
const SPILL_BYTES = 32 * MB;

interface Output {
  add(text: string): void;
  finish(): { output: string; spilled: boolean };
}

/** Keeps the head and tail of any amount of text, without secrets. What doesn't fit goes to `spillPath`, from the start. */
export function collectOutput(redactor: Redactor, spillPath?: string): Output {
  const safe = redactor.stream();
  const { learnt } = redactor;
  let start = '';
  let ending = '';
  let chars = 0;
  let spill: Spill | undefined;

  function keep(text: string): void {
    chars += text.length;
    ending += text;
    if (chars <= KEPT_CHARS) return;
    if (start) spill?.write(text);
    else {
      start = head(ending, KEPT_CHARS / 2 + MARGIN_CHARS);
      spill = spillPath ? openSpill(spillPath) : undefined;
      spill?.write(ending);
    }
    ending = tail(ending, KEPT_CHARS / 2 + MARGIN_CHARS);
  }

  return {
    add: (text) => keep(safe.push(text)),
    finish() {
      keep(safe.flush());
      // Some of the output has passed before the redactor knew all that it knows now.
      const again = redactor.learnt === learnt ? undefined : redactor.redact;
      if (!start) return { output: again?.(ending) ?? ending, spilled: false };
      start = again ? safeHead(start, redactor) : head(start, KEPT_CHARS / 2);
      ending = again ? safeTail(ending, redactor) : tail(ending, KEPT_CHARS / 2);
      const where = spill?.close(again);
      const cut = `${chars - start.length - ending.length} characters cut${where ? `; ${where}` : ''}`;
      return { output: `${start}\n[… ${cut} …]\n${ending}`, spilled: where !== undefined };
    },
  };
}

function safeHead(text: string, redactor: Redactor): string {
  return head(redactor.redact(head(text, cutNear(KEPT_CHARS / 2, text, redactor))), KEPT_CHARS / 2);
}

/** The whole is redacted, since a secret may be known by the name before it. */
function safeTail(text: string, redactor: Redactor): string {
  const dropped = redactor.redact(head(text, cutNear(text.length - KEPT_CHARS / 2, text, redactor)));
  return tail(redactor.redact(text).slice(dropped.length), KEPT_CHARS / 2);
}

/** The offset, or the end of the secret that it lies in. */
function cutNear(offset: number, text: string, redactor: Redactor): number {
  return redactor.find(text).find(([start, end]) => start < offset && offset < end)?.[1] ?? offset;
}

interface Spill {
  write(text: string): void;
  /** Says what the file holds, unless it couldn't be written. `revise` changes its text first. */
  close(revise?: (text: string) => string): string | undefined;
}

/** Writes synchronously, which holds back a command that prints faster than the disk takes it. */
function openSpill(path: string): Spill {
  let fd: number | undefined;
  let bytes = 0;
  let whole = true;
  return {
    write(text) {
      whole &&= bytes < SPILL_BYTES;
      if (!whole) return;
      try {
        if (fd === undefined) {
          mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
          fd = openSync(path, 'w', 0o600);
        }
        writeFileSync(fd, text);
        bytes += Buffer.byteLength(text);
      } catch {
        // A full disk costs the copy, not the command.
        whole = false;
      }
    },
    close(revise) {
      if (fd !== undefined) closeSync(fd);
      if (bytes === 0) return undefined;
      try {
        if (revise) writeFileSync(path, revise(readFileSync(path, 'utf8')));
      } catch {
        rmSync(path, { force: true });
        return undefined;
      }
      return `${whole ? 'the whole output is' : `the first ${Math.floor(bytes / MB)} MB are`} in ${path}`;
    },
  };
}
