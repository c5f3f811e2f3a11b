// Recognises an image by its header, and checks it against what models accept.

import { GIF } from 'image-size/types/gif';
import { JPG } from 'image-size/types/jpg';
import { PNG } from 'image-size/types/png';
import { WEBP } from 'image-size/types/webp';
import { LIMITS, MB } from './limits.ts';

const FORMATS = [
  { mediaType: 'image/png', signature: /^\x89PNG/, header: PNG },
  { mediaType: 'image/jpeg', signature: /^\xff\xd8\xff/, header: JPG },
  { mediaType: 'image/gif', signature: /^GIF8[79]a/, header: GIF },
  { mediaType: 'image/webp', signature: /^RIFF....WEBP/s, header: WEBP },
];
const DAMAGED = { mediaType: 'application/octet-stream', problem: 'its header is damaged' };
const LONGEST_SIDE_PIXELS = 8000;

/**
 * Undefined unless the bytes are an image of a type that models accept. `side` is its longer side in pixels, and
 * `problem` says why it can't be sent.
 */
export function inspectImage(bytes: Uint8Array): { mediaType: string; side?: number; problem?: string } | undefined {
  const start = String.fromCharCode(...bytes.subarray(0, 12));
  const format = FORMATS.find(({ signature }) => signature.test(start));
  if (!format) return undefined;
  const { mediaType, header } = format;
  try {
    if (!header.validate(bytes)) return DAMAGED;
    const { width, height } = header.calculate(bytes);
    const side = Math.max(width, height);
    if (bytes.length > LIMITS.attachmentBytes) {
      return { mediaType, problem: `it is over the limit of ${LIMITS.attachmentBytes / MB} MB` };
    }
    if (side > LONGEST_SIDE_PIXELS) {
      return {
        mediaType,
        problem: `it is ${width}×${height} pixels, and models take ${LONGEST_SIDE_PIXELS} a side at most`,
      };
    }
    return { mediaType, side };
  } catch {
    return DAMAGED;
  }
}
