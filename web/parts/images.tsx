import { useEffect, useState } from 'preact/hooks';
import type { ImagePart } from '../../src/core/messages.ts';
import { connection, request } from '../api.ts';
import { useSignal } from '../signal.ts';

export function Images({ images, label }: { images: ImagePart[] | undefined; label: string }) {
  return images?.length ? (
    <div class="images">
      {images.map(({ blob }, at) => (
        <StoredImage key={at} blob={blob} label={label} />
      ))}
    </div>
  ) : null;
}

/** Fetched by script, as an `img` can't send the token. */
function StoredImage({ blob, label }: { blob: string; label: string }) {
  /** Null if the image can't be loaded. */
  const [url, setUrl] = useState<string | null>();
  const isUp = useSignal(connection) === 'up';
  useEffect(() => {
    if (url || !isUp) return;
    request(`/images/${blob}`)
      .then(async (response) => setUrl(URL.createObjectURL(await response.blob())))
      .catch(() => setUrl(null));
  }, [blob, isUp]);
  useEffect(() => () => url && URL.revokeObjectURL(url), [url]);
  if (!url) return <span class="muted">{url === null ? 'This image is not available.' : 'Loading an image…'}</span>;
  return (
    <a href={url} target="_blank" rel="noreferrer">
      <img src={url} alt={label} />
    </a>
  );
}
