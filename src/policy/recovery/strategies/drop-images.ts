import type { Failure } from '../../../core/failure.ts';
import type { SentImage, Strategy } from '../strategy.ts';

const TOO_MANY = /too many (\w+ )?images|\d+ images?\b|number of images/i;
const TOO_SMALL = /too small|at least \d|minimum/i;
const TOO_LARGE = /exceed|too (large|big)|larger than|dimension|\d ?(MB|bytes|pixels|px)\b/i;

/**
 * Notes take the place of the images at fault, or of all where the provider takes none. The journal keeps them, for
 * another model.
 */
export const dropImages: Strategy = {
  name: 'drop_images',
  handles: ['image_rejected', 'payload_too_large', 'context_overflow'],
  decide({ failure, request, route }) {
    if (!request?.hasImages) return undefined;
    const { images = [] } = request;
    const suspects = suspectsAmong(images, failure).map(({ id }) => id);
    if (suspects.length === 0 || suspects.length === images.length) {
      return { action: 'transform', adapt: { dropImages: true }, reason: 'leaving out the images' };
    }
    const droppedImages = [...(route.adaptations.droppedImages ?? []), ...suspects];
    const reason = `leaving out ${suspects.length} of ${images.length} images`;
    return { action: 'transform', adapt: { droppedImages }, reason };
  },
};

function suspectsAmong(images: readonly SentImage[], { category, message }: Failure): SentImage[] {
  const lost = images.filter(({ bytes }) => bytes === 0);
  if (lost.length > 0) return lost;
  if (category === 'payload_too_large') return olderHalf(images, ({ bytes }) => bytes);

  // Where the provider states its limit, all that are over it go at once.
  const pixels = Number(/(\d{3,5}) ?(?:pixels|px)\b/i.exec(message)?.[1]);
  const megabytes = Number(/([\d.]+) ?Mi?B\b/i.exec(message)?.[1]);
  const over = images.filter(({ side, bytes }) => side > pixels || (bytes * 4) / 3 > megabytes * 2 ** 20);
  if (over.length > 0 && !TOO_SMALL.test(message)) return over;
  if (TOO_MANY.test(message)) return olderHalf(images, () => 1);

  // The provider has taken the others before.
  const fresh = images.filter(({ isNew }) => isNew);
  if (!TOO_LARGE.test(message) || TOO_SMALL.test(message)) return fresh;
  const measure = /dimension|pixel|resolution|width|height/i.test(message) ? 'side' : 'bytes';
  return (fresh.length > 0 ? fresh : images).toSorted((a, b) => b[measure] - a[measure]).slice(0, 1);
}

/** Half at once, as each change to the history costs the cache. One image that outweighs the rest goes alone. */
function olderHalf(images: readonly SentImage[], weight: (image: SentImage) => number): SentImage[] {
  let left = images.reduce((sum, image) => sum + weight(image), 0) / 2;
  const heavy = images.find((image) => weight(image) > left);
  if (heavy) return [heavy];
  return images.filter((image) => {
    const isInHalf = left > 0;
    left -= weight(image);
    return isInHalf;
  });
}
