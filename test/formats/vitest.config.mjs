import { defineConfig } from 'vitest/config';

// Writes the fixtures of today's format, so it is run by hand, and only before that format is released.
export default defineConfig({
  test: {
    include: ['test/formats/freeze.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    testTimeout: 300_000,
    hookTimeout: 60_000,
  },
});
