import { randomBytes, randomInt } from 'node:crypto';

const ADJECTIVES = 'bold brisk calm deft eager fair keen kind merry neat proud quick quiet steady swift wise';
const ANIMALS = 'chamois eagle falcon gecko goat ibex lemur llama lynx marmot otter pika puma raven swift yak';

/** A name such as `brisk-ibex-1f2e3d4c`. The words are easy to say, and the digits make it unique. */
export function newSessionName(): string {
  return `${pick(ADJECTIVES)}-${pick(ANIMALS)}-${randomBytes(4).toString('hex')}`;
}

function pick(spaced: string): string {
  const words = spaced.split(' ');
  return words[randomInt(words.length)] ?? '';
}
