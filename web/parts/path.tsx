import { escapeControls } from '../../src/util/text.ts';

/** A path that is too long for its line loses the end of its folder, and keeps the file's name. */
export function Path({ path }: { path: string }) {
  const shown = escapeControls(path);
  const cut = shown.lastIndexOf('/', shown.length - 2);
  const name = shown.slice(Math.max(cut, 0));
  // Flexbox would share out the width by itself, but a path copied from two flex items has a line break in it.
  const maxWidth = `max(2ch, 100% - ${name.length}ch)`;
  return (
    <span class="path" title={shown}>
      {cut > 0 && (
        <span class="clip path-folder" style={{ maxWidth }}>
          {shown.slice(0, cut)}
        </span>
      )}
      <span>{name}</span>
    </span>
  );
}
