import { escapeControls } from '../../src/cli/terminal/sanitize.ts';

/** A path that is too long for its line loses the end of its folder, and keeps the file's name. */
export function Path({ path }: { path: string }) {
  const shown = escapeControls(path);
  const cut = shown.lastIndexOf('/', shown.length - 2);
  return (
    <span class="path" title={shown}>
      {cut > 0 && <span class="clip path-folder">{shown.slice(0, cut)}</span>}
      <span class="path-name">{shown.slice(Math.max(cut, 0))}</span>
    </span>
  );
}
