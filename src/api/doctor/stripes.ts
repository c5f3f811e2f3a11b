// A picture that is new each time, so that only a model that sees it can say what it shows.
import { crc32, deflateSync } from 'node:zlib';

export const COLOURS = {
  red: [255, 0, 0],
  green: [0, 170, 0],
  blue: [0, 0, 255],
  yellow: [255, 255, 0],
  black: [0, 0, 0],
  white: [255, 255, 255],
};

const STRIPE_PIXELS = 128;
const SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');
const EIGHT_BIT_RGB = Buffer.from([8, 2, 0, 0, 0]);
const NO_FILTER = 0;

/** A square PNG of upright stripes. */
export function stripesPng(colours: readonly (keyof typeof COLOURS)[]): Uint8Array {
  const side = colours.length * STRIPE_PIXELS;
  const pixels = colours.flatMap((colour) => Array<number[]>(STRIPE_PIXELS).fill(COLOURS[colour]).flat());
  const rows = Array<Buffer>(side).fill(Buffer.from([NO_FILTER, ...pixels]));
  return Buffer.concat([
    SIGNATURE,
    chunk('IHDR', uint32(side), uint32(side), EIGHT_BIT_RGB),
    chunk('IDAT', deflateSync(Buffer.concat(rows))),
    chunk('IEND'),
  ]);
}

function chunk(type: string, ...data: Buffer[]): Buffer {
  const body = Buffer.concat([Buffer.from(type), ...data]);
  return Buffer.concat([uint32(body.length - type.length), body, uint32(crc32(body))]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
