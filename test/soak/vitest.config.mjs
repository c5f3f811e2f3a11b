import { defineConfig } from 'vitest/config';

// It needs Linux with a working bubblewrap, and takes too long for `npm test`.
export default defineConfig({
  test: {
    include: ['test/soak/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    testTimeout: 900_000,
  },
});
