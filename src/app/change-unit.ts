/** What the changes of a target are counted in, by its name. For Belay's own faces. */
export function changeUnit(target: string | undefined): string {
  return target === 'touchdesigner' ? 'operator' : 'file';
}
