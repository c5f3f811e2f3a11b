// What the sandbox asks of the mechanism that confines it, which differs between operating systems.

import type { Launch } from './connection.ts';

/** What a sandbox holds. All paths are the machine's. */
export interface Layout {
  /** The user's home folder, of which only what is listed here may be seen. */
  home: string;
  writable: readonly string[];
  /** Readable, beside the system. */
  readable: readonly string[];
  /** Not to be changed, although they lie in a writable folder. */
  guarded: readonly string[];
  /** Writable folders that must keep their names. */
  pinned: readonly string[];
  /** Not to be seen, even if they lie in a folder that is. */
  hidden: readonly string[];
  /** A folder of this run's own, for temporary files. */
  temp: string;
  /** The folders of package caches, by their path under the sandbox's home. */
  caches: Record<string, string>;
}

export interface Plan extends Launch {
  /** The home and temporary folders, as commands see them. */
  home: string;
  temp: string;
  /** Links for the helper to make, where folders can't be mounted. */
  links: Record<string, string>;
  /** Whether the sandbox has a loopback of its own, into which the machine's ports have to be brought. */
  hasOwnLoopback: boolean;
}

export interface Backend {
  plan(layout: Layout, command: readonly string[]): Promise<Plan>;
  /** Whether a launch that failed in this way is worth another plan. */
  adapt?(complaint: string): boolean;
  /** What the user can do about a launch that failed in this way. */
  remedyFor(complaint: string): string;
}

/** There is no working sandbox. The message says why. */
export class SandboxUnavailable extends Error {
  readonly remedy: string;

  constructor(problem: string, remedy: string) {
    super(problem);
    this.remedy = remedy;
  }
}
