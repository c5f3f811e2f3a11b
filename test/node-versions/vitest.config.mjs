import { defineConfig } from 'vitest/config';

// This check installs Node 22 and 24 from a registry, so it is no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/node-versions/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    testTimeout: 300_000,
    hookTimeout: 60_000,
  },
});
