import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    // A new process for each file costs a second of loading. The set-up file keeps the files of a worker apart.
    isolate: false,
    // Much of the time goes in waiting for child processes, so more workers than cores pay off.
    maxWorkers: Math.max(6, availableParallelism()),
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
