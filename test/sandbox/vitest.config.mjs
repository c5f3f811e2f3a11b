import { defineConfig } from 'vitest/config';

// These checks need a working bubblewrap, and socat for the macOS back end, so they are no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/sandbox/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    testTimeout: 120_000,
    maxWorkers: 3,
  },
});
