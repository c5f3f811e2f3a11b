// Collects a program's output: redacts it, keeps its head and tail, and saves a long one to a file (the spill file).

import { closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { LIMITS, MB } from '../core/limits.ts';
import type { Redactor } from '../core/redaction.ts';
import { head, tail } from '../util/text.ts';

/** Leaves room in a result for the note on what was cut, and for a line on how the command ended. */
const KEPT_CHARS = LIMITS.resultChars - 2000;
/** Extra text kept at each cut until the program ends, so that a secret which is learnt late isn't cut in half. */
const MARGIN_CHARS = 4000;
const MAX_SPILL_BYTES = 32 * MB;

interface OutputCollector {
  add(text: string): void;
  finish(): { output: string; spilled: boolean };
}

/** Takes any amount of text in bounded memory. Once it outgrows a result, all of it also goes to `spillPath`. */
export function collectOutput(redactor: Redactor, spillPath?: string): OutputCollector {
  const redacting = redactor.stream();
  const { learnt } = redactor;
  let first = '';
  let last = '';
  let chars = 0;
  let spill: SpillFile | undefined;

  function keep(text: string): void {
    chars += text.length;
    last += text;
    if (chars <= KEPT_CHARS) return;
    if (first) spill?.write(text);
    else {
      first = head(last, KEPT_CHARS / 2 + MARGIN_CHARS);
      spill = spillPath ? openSpillFile(spillPath) : undefined;
      spill?.write(last);
    }
    last = tail(last, KEPT_CHARS / 2 + MARGIN_CHARS);
  }

  return {
    add: (text) => keep(redacting.push(text)),
    finish() {
      keep(redacting.flush());
      // If the redactor has learnt more secrets meanwhile, earlier output may still hold them.
      const redactAgain = redactor.learnt === learnt ? undefined : redactor.redact;
      if (!first) return { output: redactAgain?.(last) ?? last, spilled: false };
      first = redactAgain ? redactedHead(first, redactor) : head(first, KEPT_CHARS / 2);
      last = redactAgain ? redactedTail(last, redactor) : tail(last, KEPT_CHARS / 2);
      const where = spill?.close(redactAgain);
      const cut = `${chars - first.length - last.length} characters cut${where ? `; ${where}` : ''}`;
      return { output: `${first}\n[… ${cut} …]\n${last}`, spilled: where !== undefined };
    },
  };
}

function redactedHead(text: string, redactor: Redactor): string {
  return head(redactor.redact(head(text, cutNear(KEPT_CHARS / 2, text, redactor))), KEPT_CHARS / 2);
}

/** Redacts before it cuts, since a secret may be recognised only by the variable name in front of it. */
function redactedTail(text: string, redactor: Redactor): string {
  const dropped = redactor.redact(head(text, cutNear(text.length - KEPT_CHARS / 2, text, redactor)));
  return tail(redactor.redact(text).slice(dropped.length), KEPT_CHARS / 2);
}

/** Where to cut: at `offset`, or at the end of the secret that it lies in. */
function cutNear(offset: number, text: string, redactor: Redactor): number {
  return redactor.find(text).find(([start, end]) => start < offset && offset < end)?.[1] ?? offset;
}

interface SpillFile {
  write(text: string): void;
  /** Returns a note on what the file holds, or undefined if it couldn't be written. `revise` rewrites it first. */
  close(revise?: (text: string) => string): string | undefined;
}

/** Writes synchronously, which slows down a command that prints faster than the disk takes it. */
function openSpillFile(path: string): SpillFile {
  let fd: number | undefined;
  let bytes = 0;
  let isComplete = true;
  return {
    write(text) {
      isComplete &&= bytes < MAX_SPILL_BYTES;
      if (!isComplete) return;
      try {
        if (fd === undefined) {
          mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
          fd = openSync(path, 'w', 0o600);
        }
        writeFileSync(fd, text);
        bytes += Buffer.byteLength(text);
      } catch {
        // On a full disk the copy stays incomplete, and the command goes on.
        isComplete = false;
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
      return `${isComplete ? 'the whole output is' : `the first ${Math.floor(bytes / MB)} MB are`} in ${path}`;
    },
  };
}
