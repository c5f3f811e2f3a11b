// An image is made to fit every provider once, as it enters the conversation, so that no request has to change it later.
import { messageOf } from '../core/errors.ts';
import { inspectImage } from '../core/images.ts';
import { MB } from '../core/limits.ts';

/** Claude takes no more a side once a request holds over 20 images. */
const SIDE_PIXELS = 2000;
/** 5 MB as base64: the limit of Claude at Bedrock and Vertex. */
const BYTES = 3.75 * MB;
const JPEG_QUALITIES = [85, 60, 30];

interface Image {
  mediaType: string;
  bytes: Uint8Array;
}

/** `note` tells the model of a new size, as it may be asked for coordinates. Throws a clause that says what is wrong. */
export async function fitImage(image: Image): Promise<Image & { note?: string }> {
  const { side = 0 } = inspectImage(image.bytes) ?? {};
  if (side <= SIDE_PIXELS && image.bytes.length <= BYTES) return image;
  try {
    const { default: sharp } = await import('sharp');
    const original = sharp(image.bytes, { autoOrient: true, failOn: 'error' });
    const before = (await original.metadata()).autoOrient;
    const scaled = original.resize(SIDE_PIXELS, SIDE_PIXELS, { fit: 'inside', withoutEnlargement: true });
    // Text in a screenshot stays sharper as PNG.
    const jpegs = JPEG_QUALITIES.map((quality) => scaled.clone().flatten({ background: 'white' }).jpeg({ quality }));
    for (const encoding of image.mediaType === 'image/jpeg' ? jpegs : [scaled.png(), ...jpegs]) {
      const { data, info } = await encoding.toBuffer({ resolveWithObject: true });
      if (data.length > BYTES) continue;
      const note = `[The image is scaled from ${before.width}×${before.height} to ${info.width}×${info.height} pixels.]`;
      const isResized = info.width !== before.width || info.height !== before.height;
      return { mediaType: `image/${info.format}`, bytes: data, ...(isResized && { note }) };
    }
  } catch (cause) {
    throw new Error(`it is too large to send, and could not be scaled (${messageOf(cause).trim()})`, { cause });
  }
  throw new Error('it is too large to send, even when scaled');
}
