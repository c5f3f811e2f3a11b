// Collects a program's output: redacts it, keeps its head and tail, and saves a long one to a file (the spill file).

import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { LIMITS, MB } from '../core/limits.ts';
import type { Redactor } from '../core/redaction.ts';
import { head, tail, withNote } from '../util/text.ts';
import { ProgressFilter } from './progress.ts';

/** Leaves room in a result for the note on what was cut, and for a line on how the command ended. */
const KEPT_CHARS = LIMITS.resultChars - 2000;
/** Extra text kept at each cut until the program ends, so that a secret which is learnt late isn't cut in half. */
const MARGIN_CHARS = 4000;
const MAX_SPILL_BYTES = 32 * MB;
/** What is shown of a command while it runs. */
const LIVE = { lines: 5, lineChars: 300, chars: 8000 };

export interface CollectOptions {
  redactor: Redactor;
  /** The file that gets the whole output, if the result doesn't hold all of it. */
  spillPath?: string;
  /** Writes that file from the start, so that the output so far survives a crash. */
  savesAtOnce?: boolean;
  collapsesProgress?: boolean;
}

export interface CollectedOutput {
  output: string;
  /** Whether the file at `spillPath` was kept. */
  spilled: boolean;
}

export interface OutputCollector {
  add(text: string): void;
  /** The last few whole lines so far. */
  lastLines(): string;
  finish(): CollectedOutput;
}

/** Takes any amount of text in bounded memory. */
export function collectOutput({
  redactor,
  spillPath,
  savesAtOnce,
  collapsesProgress,
}: CollectOptions): OutputCollector {
  const redacting = redactor.stream();
  const { learnt } = redactor;
  const progress = collapsesProgress ? new ProgressFilter() : undefined;
  const spill = spillPath ? openSpillFile(spillPath) : undefined;
  /** Text for the file, while it may still turn out not to be needed. */
  let unsaved = '';
  let isSaving = savesAtOnce;
  let first = '';
  let last = '';
  let chars = 0;

  function save(text: string): void {
    unsaved += text;
    isSaving ||= unsaved.length > KEPT_CHARS || first !== '' || progress?.hasCollapsed;
    if (!isSaving) return;
    if (unsaved) spill?.write(unsaved);
    unsaved = '';
  }

  function keep(text: string): void {
    chars += text.length;
    last += text;
    if (chars <= KEPT_CHARS) return;
    first ||= head(last, KEPT_CHARS / 2 + MARGIN_CHARS);
    last = tail(last, KEPT_CHARS / 2 + MARGIN_CHARS);
  }

  function take(text: string): void {
    keep(progress ? progress.push(text) : text);
    save(text);
  }

  return {
    add: (text) => take(redacting.push(text)),
    lastLines() {
      const text = redactor.redact(tail(last, LIVE.chars) + (progress?.bars ?? ''));
      // The first line may have been cut, and the last may be unfinished, in the middle of a secret.
      const lines = text.split('\n').slice(chars > LIVE.chars ? 1 : 0, -1);
      const shown = lines.filter((line) => line.trim()).slice(-LIVE.lines);
      return shown.map((line) => head(line.trimEnd(), LIVE.lineChars)).join('\n');
    },
    finish() {
      take(redacting.flush());
      keep(progress?.flush() ?? '');
      save('');
      // If the redactor has learnt more secrets meanwhile, earlier output may still hold them.
      const redactAgain = redactor.learnt === learnt ? undefined : redactor.redact;
      const where = first || progress?.hasCollapsed ? spill?.close(redactAgain) : spill?.discard();
      const spilled = where !== undefined;
      if (!first) {
        const output = redactAgain?.(last) ?? last;
        return { output: spilled ? `${withNote(output, where)}\n` : output, spilled };
      }
      first = redactAgain ? redactedHead(first, redactor) : head(first, KEPT_CHARS / 2);
      last = redactAgain ? redactedTail(last, redactor) : tail(last, KEPT_CHARS / 2);
      const cut = `${chars - first.length - last.length} characters cut${where ? `; ${where}` : ''}`;
      return { output: `${first}\n[… ${cut} …]\n${last}`, spilled };
    },
  };
}

/** What a command had saved at `spillPath` when a crash cut it off. */
export function recoverOutput(redactor: Redactor, spillPath: string): CollectedOutput {
  const collector = collectOutput({ redactor, spillPath, collapsesProgress: true });
  if (!existsSync(spillPath)) return collector.finish();
  collector.add(readFileSync(spillPath, 'utf8'));
  const recovered = collector.finish();
  if (!recovered.spilled) rmSync(spillPath, { force: true });
  return recovered;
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
  /** Removes the file, if anything was written. */
  discard(): undefined;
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
    discard() {
      if (fd === undefined) return;
      closeSync(fd);
      rmSync(path, { force: true });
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
