// Colours and line width, according to what the stream is connected to.

import { styleText } from 'node:util';

const COLOURS = ['bold', 'dim', 'italic', 'red', 'green', 'yellow', 'cyan'] as const;

export type Colour = (typeof COLOURS)[number];
export type Style = Record<Colour, (text: string) => string>;

export const isTerminal = (stream: NodeJS.WriteStream): boolean => stream.isTTY === true;

/** Colours only on a terminal that takes them. `hasColors` covers NO_COLOR and TERM=dumb. */
export function styleFor(stream: NodeJS.WriteStream): Style {
  // styleText's own check is not used, since under FORCE_COLOR it would colour a piped patch or answer.
  const coloured = isTerminal(stream) && stream.hasColors();
  const painters = COLOURS.map((colour) => [
    colour,
    (text: string) => (coloured && text ? styleText(colour, text, { validateStream: false }) : text),
  ]);
  return Object.fromEntries(painters);
}

/** How wide a line may be. Off a terminal, lines are cut only where they are very long. */
export function columnsOf(stream: NodeJS.WriteStream): number {
  return isTerminal(stream) ? stream.columns || 80 : 200;
}
