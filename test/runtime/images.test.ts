import { createHash } from 'node:crypto';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { call, refusal } from '../support/provider.ts';
import { finished, PNG, resultsOf, served, together } from './harness.ts';

const plain = (width, height) => sharp({ create: { width, height, channels: 3, background: 'teal' } });
const noise = (side) =>
  sharp(createHash('shake256', { outputLength: side * side * 3 }).digest(), {
    raw: { width: side, height: side, channels: 3 },
  }).png();
const read = (...paths) => together(...paths.map((path) => ['read', { path }]));
const imagesOf = ({ source }) =>
  [...source.matchAll(/image\/\w+;base64,([^"]+)/g)].map(([, data]) => Buffer.from(data, 'base64'));
const sizesOf = (request) =>
  Promise.all(
    imagesOf(request).map(async (bytes) => {
      const { format, width, height } = await sharp(bytes).metadata();
      return `${format} ${width}×${height}`;
    }),
  );

test('a large image is scaled once, and one that fits is sent as it is', async () => {
  const files = {
    'screen.png': await plain(2880, 1800).png().toBuffer(),
    'noise.png': await noise(1200).toBuffer(),
    'a.png': PNG,
  };
  const t = await served([read(...Object.keys(files)), call('glob', { pattern: '*' }), 'Done.'], { files });
  await t.run();
  expect(await sizesOf(t.requests[1])).toEqual(['png 2000×1250', 'jpeg 1200×1200', 'png 1×1']);
  expect(imagesOf(t.requests[1])[2]).toEqual(PNG);
  expect(resultsOf(t.requests[1])[0]).toContain('scaled from 2880×1800 to 2000×1250');
  expect(Buffer.concat(imagesOf(t.requests[2])).equals(Buffer.concat(imagesOf(t.requests[1])))).toBe(true);
});

test('an attached photo is scaled the right way up', async () => {
  const t = await served(['Done.'], {
    files: { 'photo.jpg': await plain(4000, 3000).withMetadata({ orientation: 6 }).jpeg().toBuffer() },
  });
  await finished(t.agent().run('Describe it.', { attachments: [join(t.dir, 'photo.jpg')] }));
  expect(await sizesOf(t.requests[0])).toEqual(['jpeg 1500×2000']);
});

test("one that can't be scaled is left out by itself, or refused as an attachment", async () => {
  const broken = (await plain(3000, 3000).png().toBuffer()).subarray(0, 200);
  const t = await served([read('broken.png', 'a.png'), 'Done.'], { files: { 'broken.png': broken, 'a.png': PNG } });
  await t.run();
  expect(imagesOf(t.requests[1])).toEqual([PNG]);
  expect(resultsOf(t.requests[1])[0]).toContain('could not be scaled');
  const attached = t.agent().run('Describe it.', { attachments: [join(t.dir, 'broken.png')] });
  await expect(attached.result).rejects.toThrow(/Can't attach .*broken\.png: it is too large/);
});

test.each([
  [400, 'image exceeds the maximum size', [40, 50, 60]],
  [
    400,
    'At least one of the image dimensions exceed max allowed size for many-image requests: 100 pixels',
    [40, 50, 60],
  ],
  [400, 'Could not process image', [40, 50]],
  [400, 'Too many images in request', [200, 60]],
  [413, 'Request exceeds the maximum size', [40, 50, 60]],
])('after %d "%s" the other images stay', async (status, message, kept) => {
  const files = {};
  for (const side of [40, 50, 200, 60]) files[`${side}.png`] = await noise(side).toBuffer();
  const t = await served(
    [read('40.png', '50.png'), read('200.png', '60.png'), refusal(status, message), read('40.png'), 'Done.'],
    { files },
  );
  expect((await t.run()).text).toBe('Done.');
  const sizes = (sides) => sides.map((side) => `png ${side}×${side}`);
  expect(await sizesOf(t.requests[3])).toEqual(sizes(kept));
  expect(await sizesOf(t.requests[4])).toEqual(sizes([...kept, 40]));
});
