// Vitest's global set-up: one folder a run for the built CLI. It lies under node_modules, so that dependencies resolve
// from it, and apart from dist/, so that several runs can go on at once.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';

declare module 'vitest' {
  interface ProvidedContext {
    buildFolder: string;
  }
}

export default function setup(project: TestProject) {
  const cache = join(project.config.root, 'node_modules', '.cache');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'belay-cli-'));
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  project.provide('buildFolder', folder);
  return () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}
