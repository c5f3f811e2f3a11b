import type { Change } from '../../../core/ports/target.ts';

export type FileState = {
  kind: 'file';
  /** The SHA-256 of its bytes. For a file that wasn't read, something else that differs whenever they do. */
  hash: string;
  mode: number;
  /** It has other hard links. */
  linked?: true;
  /** Why there is no copy of it. Completes "It …". */
  gap?: string;
  /** It seems to come from a file that isn't covered, so it may be someone's only copy. */
  movedIn?: true;
};
export type LinkState = { kind: 'link'; target: string };
export type FolderState = { kind: 'folder'; mode: number; gap?: string };

/** What is at a path. `folders` has the modes of the folders around it that came or went with it, innermost first. */
export type PathState = ((FileState | LinkState | FolderState) & { folders?: number[] }) | null;

export type Transition = { path: string; before: PathState; after: PathState; overtaken?: boolean };
export type FileChange = Transition & Pick<Change, 'by' | 'allowErrors' | 'stray' | 'duringCheck'>;

/** Changes come back from the journal as the guards wrote them. */
export const asFileChanges = (changes: readonly Change[]): readonly FileChange[] => changes as readonly FileChange[];

export function isSame(a: PathState, b: PathState): boolean {
  if (a?.kind === 'file' && b?.kind === 'file') return a.hash === b.hash && a.mode === b.mode;
  if (a?.kind === 'link' && b?.kind === 'link') return a.target === b.target;
  if (a?.kind === 'folder' && b?.kind === 'folder') return a.mode === b.mode;
  return a === b;
}

export const gapOf = (state: PathState): string | undefined => (state && state.kind !== 'link' ? state.gap : undefined);

/** Whether a change is about a folder alone, with no file or link on either side. */
export const isOfFolder = ({ before, after }: Transition): boolean =>
  (before?.kind ?? 'folder') === 'folder' && (after?.kind ?? 'folder') === 'folder';

/** The "last seen" memo of a file in this state: a fingerprint is the start of the hash. */
export const memoOf = (state: PathState): string | null => (state?.kind === 'file' ? state.hash.slice(0, 16) : null);
