// Apart from `targets.ts`, because the browser page imports this and can't load the targets themselves.

/** The noun in which a target's changes are counted, as in "3 files". */
export function changeUnit(target: string | undefined): string {
  return target === 'touchdesigner' ? 'operator' : 'file';
}
