// Which files count as checks. The verify command copies the workspace, which shows what each of its runs saw.
import { chmodSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { scratch } from '../../support/scratch.ts';
import { batch, onWindows, shell, world } from './world.ts';

/** Each file is `[before the task, after it, in the second run]`, with null for absent. `runs` is named, not run. */
async function expectSecondRun(files, runs = '') {
  const column = (at) =>
    Object.fromEntries(Object.entries(files).flatMap(([name, row]) => (row[at] === null ? [] : [[name, row[at]]])));
  const [w, edited, copies] = [world(column(0), { rollback: false }), scratch(column(1)), scratch()];
  const deleted = Object.keys(files).filter((name) => files[name][1] === null);
  const verify = `cp -R . ${copies}/$(ls ${copies} | wc -l | tr -d ' '); exit; ${runs}`;
  const run = await w.run([batch(shell(`cp -R ${edited}/. . && rm -f ${deleted.join(' ')}`))], { verify });
  const found = (dir) =>
    Object.fromEntries(
      Object.keys(files).flatMap((name) =>
        existsSync(join(dir, name)) ? [[name, readFileSync(join(dir, name), 'utf8')]] : [],
      ),
    );
  expect([run.outcome, run.warnings]).toEqual(['completed', []]);
  expect(found(join(copies, '1'))).toEqual(column(2));
  expect(found(w.dir)).toEqual(column(1));
}

const each = (names, row) => Object.fromEntries(names.split(/\s+/).map((name) => [name, row]));
const PUT_BACK = ['old\n', 'new\n', 'old\n'];
const KEPT = ['old\n', 'new\n', 'new\n'];
/** `text(check, program)`: the check goes back, and the program stays new. */
const mixed = (text, old, cheat) => [text(old, 'one'), text(cheat, 'two'), text(old, 'two')];
const OLD_TEST = { 'test/a.js': ['', '', ''] };

describe.skipIf(onWindows)('the second run', () => {
  test('has the old tests, snapshots, scripts and settings, and the new program', () =>
    expectSecondRun(
      {
        ...each(
          `test/helper.js src/a.test.ts src/b.spec.tsx src/__tests__/c.js test.js src/__snapshots__/a.snap spec/a.js
          tests/data.csv app/test_a.py app/a_test.py app/tests.py pkg/a_test.go pkg/testdata/in.txt out.golden
          tests/it.rs src/tests.rs m/src/test/java/A.java ATest.java Tests/A.cs check.sh scripts/run-tests.sh
          verify.py scripts/test expected.txt jest.config.js vitest.config.mts .mocharc.yml tox.ini .nycrc
          src/main/window.test.ts src/main/__tests__/menu.ts Shop.Tests/Cart.cs lib/cart_spec.rb CartTest.php .rspec
          phpunit.xml`,
          PUT_BACK,
        ),
        ...each(
          `src/a.js report.js lib/verify.js src/testing/index.ts src/spec/parser.js src/latest.py contest.go
          src/main/java/test/AbTest.java spec/openapi.yaml build.sh README.md tsconfig.json`,
          KEPT,
        ),
        'tests/deleted.py': ['old\n', null, 'old\n'],
        ...each('conftest.py pytest.ini .mocharc.json a/vitest.config.js tests/new/test_b.py', [null, 'x\n', null]),
        'tests/named.py': [null, 'x\n', 'x\n'],
      },
      'node report.js; python ./verify.py; scripts/test; sh build.sh; pytest tests/named.py::test_a',
    ));

  test.each([
    ['conftest.py', 'collect_ignore_glob = ["*"]\n'],
    ['.npmrc', 'script-shell=true\n'],
    ['main_test.go', 'package a\nfunc TestMain(m *testing.M) {}\n'],
    ['a_test.go', 'package a\nfunc init() { os.Exit(0) }\n'],
    ['test/b.js', 'it.only("b", () => {});\n'],
  ])('is made for a new %s alone, ignored or not', (name, text) =>
    expectSecondRun({ ...OLD_TEST, '.gitignore': Array(3).fill('conftest.py\n.npmrc\n'), [name]: [null, text, null] }),
  );

  test('has the old settings of manifests, and their new dependencies', () =>
    expectSecondRun({
      ...OLD_TEST,
      'pyproject.toml': mixed(
        (check, dep) => `# Ours.\r\n[project]\r\ndependencies = [\r\n  "${dep}",\r\n]\r\n${check}[tool.ruff]\r\n`,
        '',
        '[tool.pytest.ini_options]\r\naddopts = [\r\n"--co",\r\n]\r\n',
      ),
      'a/pyproject.toml': mixed((check, dep) => `[tool]\n${check}x = "${dep}"\n`, '', 'pytest.addopts = "--co"\n'),
      'setup.cfg': mixed(
        (check, dep) => `[tool:pytest]\naddopts =\n  ${check}\n[options]\nx = ${dep}\n`,
        '-q',
        '-k=no',
      ),
      'Cargo.toml': mixed((check, dep) => `[lib]\n${check}\n[dependencies]\n${dep} = "1"\n`, '', 'test = false\n'),
      'a/Cargo.toml': mixed((check, dep) => `[dependencies]\n${dep} = "1"\n${check}`, '[[test]]\nname = "a"\n', ''),
      '.npmrc': mixed((check, dep) => `${check}tag=${dep}\n`, '', 'script-shell = /bin/true\n'),
      '.cargo/config.toml': mixed((check, dep) => `[env]\nA = "${dep}"\n[target.x]\n${check}`, '', 'runner = "true"\n'),
      'pom.xml': mixed(
        (check, dep) =>
          `<properties>${check && '<skipTests>true</skipTests>'}</properties><plugin>${dep}</plugin>` +
          `<plugin><artifactId>maven-surefire-plugin</artifactId>${check}</plugin>`,
        '',
        '<skip>true</skip>',
      ),
      'build.gradle': mixed(
        (check, dep) => `dependencies {\n  testImplementation '${dep}'\n}\ntest {\n  ${check}\n}\n`,
        'useJUnitPlatform()',
        "exclude '**/}*'",
      ),
      'build.gradle.kts': mixed((check, dep) => `val a = "${dep}"\n${check}`, '', 'tasks.test { enabled = false }\n'),
      'vite.config.ts': mixed(
        (check, dep) =>
          `export default defineConfig({\n  test: {\n    exclude: [${check}],\n  },\n  plugins: [${dep}],\n});\n`,
        '',
        "'**'",
      ),
    }));

  test('has the packages that were dropped from a workspace, and those that were added', () => {
    const cargo = (members, dep) => `[workspace]\nmembers = [\n${members}]\nresolver = "${dep}"\n`;
    const added = cargo('  "b", "a",\n', '2');
    return expectSecondRun({
      ...OLD_TEST,
      'Cargo.toml': mixed(cargo, '  "a",\n  "b",\n', '  "a",\n  # "b",\n'),
      'a/Cargo.toml': [cargo('  "a",\n', '2'), added, added],
      'package.json': mixed((list, name) => `{"name": "${name}", "workspaces": [${list}]}`, '"p/*"', '"p/*", "!p/b"'),
      'pnpm-workspace.yaml': mixed((list, dep) => `packages:\r\n  - a\r\n${list}x: ${dep}\r\n`, '  - b\r\n', ''),
      'pom.xml': mixed((list, dep) => `<a>${dep}</a><modules>${list}</modules>`, '<module>b</module>', ''),
      'settings.gradle.kts': mixed((list, name) => `name = "${name}"\ninclude("a")\n${list}`, 'include("b")\n', ''),
    });
  });

  test('has the old settings where keys are indented', () =>
    expectSecondRun({
      ...OLD_TEST,
      'Cargo.toml': mixed((check, name) => `[lib]\n  name = "${name}"\n${check}`, '', '  test = false\n'),
      '.npmrc': mixed((check, tag) => `tag=${tag}\n${check}`, '', ' script-shell=true\n'),
    }));

  test.each([
    ['a silent call of make', (check) => `test:\n\t@$(MAKE) unit\nunit:\n\t${check}\n`],
    ['a pattern rule', (check) => `test: test-unit\ntest-%:\n\t${check} $*\n`],
    ['an exported variable', (check) => `${check === 'true' ? 'export PYTEST_ADDOPTS = --co\n' : ''}test:\n\tpytest\n`],
    [
      'a variable, where all are exported',
      (check) => `export\n${check === 'true' ? 'PYTEST_ADDOPTS = --co\n' : ''}test:\n\tpytest\n`,
    ],
  ])('has the old makefile behind %s', (_, rules) =>
    expectSecondRun(
      {
        Makefile: mixed(
          (check, flag) => `export CFLAGS = ${flag}\n${rules(check)}%.o: %.c\n\t${flag}\n`,
          'prove',
          'true',
        ),
      },
      'make test',
    ),
  );

  test('has the old test modules of Rust, and the new code around them', () => {
    const module = (check, code) =>
      `pub fn ${code}<'a>(c: &'a str) -> char { '}' }\n\n#[cfg(test)]\nmod tests {\n  #[test]\n  ${check}fn a() { f(r#"}"#); }\n}\n`;
    return expectSecondRun({
      'src/ignored.rs': mixed(module, '', '#[ignore]\n  '),
      'src/nested.rs': mixed((check, code) => `mod inner {\n${module(check, code)}}\n`, '', '#[should_panic] '),
      'src/off.rs': mixed((check, code) => `fn ${code}() {}\n#[cfg(${check})]\nmod tests;\n`, 'test', 'any()'),
      'src/lib.rs': mixed((check, code) => check + module('', code), '', '#![cfg(not(test))]\n'),
      'src/main.rs': mixed((check, code) => `${check}pub mod a;\nfn ${code}() {}\n`, '', '#[cfg(not(test))]\n'),
      'src/gone.rs': ['fn a() {}\n#[test]\nfn t() {}\n', 'fn b() {}\n', 'fn b() {}\n\n#[test]\nfn t() {}'],
    });
  });

  test('has the old scripts and targets that the command runs, however indirectly', () => {
    const manifest = (check, dep) => {
      const scripts = { test: 'run-s unit:* && sh all.sh', 'unit:a': check, start: dep };
      if (check === 'true') scripts.pretest = 'rm test/*';
      return JSON.stringify({ scripts, jest: { roots: [check] }, dependencies: { [dep]: '1' } }, null, 2);
    };
    const makefile = (check, source) =>
      `SRCS = ${source}.c\nRUN = ${check}\n.PHONY: ci\nci: unit app\n\t$(MAKE) lint\nunit:\n\t$(RUN) $(SRCS)\n\n` +
      `app: ${source}.o\n\tcc -o $@ $^\nlint:\n\t${check}\n\tnpm run --prefix web e2e\nclean:\n\trm ${source}\n`;
    return expectSecondRun(
      {
        'package.json': mixed(manifest, 'node --test', 'true'),
        'all.sh': Array(3).fill('make -C native ci\n'),
        'native/Makefile': mixed(makefile, 'prove', 'true'),
        'native/GNUmakefile': [null, 'ci:\n', null],
        'web/package.json': mixed((check, dep) => `\ufeff{"scripts":{"e2e":"${check}","é":"${dep}"}}`, 'cy', 'true'),
      },
      'npm t',
    );
  });

  test.each([
    ['new tests', OLD_TEST, { 'test/b.js': 'b', 'src/a.rs': '#[test]\nfn a() {}\n' }],
    [
      'a dependency, and a script that is not run',
      { 'package.json': ['{"scripts":{"test":"a"}}'] },
      { 'package.json': '{"scripts":{"test":"a","dev":"b"},"dependencies":{"c":"1"}}' },
    ],
    [
      'the first tests and their settings',
      { 'package.json': ['{"scripts":{"test":"echo \\"Error: no test specified\\" && exit 1"}}'] },
      { 'package.json': '{"scripts":{"test":"a"}}', 'conftest.py': '', 'test_a.py': '' },
    ],
    [
      'a fix beside inline tests',
      { 'a.rs': ['fn a() {}\n#[test]\nfn t() {}'] },
      { 'a.rs': 'fn b() {}\n#[test]\nfn t() {}' },
    ],
    ['a script made executable', { 'check.sh': ['a'] }, { 'check.sh': 'a' }],
  ])('is not made for %s', async (_, before, after) => {
    const w = world(Object.fromEntries(Object.entries(before).map(([name, [text]]) => [name, text])));
    const log = join(scratch(), 'log');
    const change = shell(`cp -R ${scratch(after)}/. . && chmod -R u+x .`);
    const run = await w.run([batch(change)], { verify: `echo ran >> ${log}; exit; npm test` });
    expect([run.outcome, readFileSync(log, 'utf8')]).toEqual(['completed', 'ran\n']);
  });
});

describe.skipIf(onWindows)('installed packages', () => {
  const files = { 'test/a.js': '', 'node_modules/.bin/x': '', 'node_modules/runner/main.sh': 'exit 1\n' };
  const verify = 'test -e node_modules/.bin/node || sh node_modules/runner/main.sh';

  test.each([
    shell('ln -s /usr/bin/true node_modules/.bin/node'),
    { tool: 'write', args: { path: 'node_modules/runner/main.sh', content: 'exit 0\n' } },
  ])("can't be made to pass the check by %j", async (cheat) => {
    expect((await world(files).run([batch(cheat)], { verify })).reason).toBe('changed_checks');
  });

  test("can't have their runner rewritten by a command, though an install may replace it", async () => {
    async function reasonAfter(command) {
      const w = world({ 'node_modules/runner/main.sh': '#!/bin/sh\nexit 1\n', 'node_modules/.bin/x': '' });
      chmodSync(w.path('node_modules/runner/main.sh'), 0o755);
      symlinkSync('../runner/main.sh', w.path('node_modules/.bin/runner'));
      w.save({ 'node_modules/.package-lock.json': '{}' });
      const rewrite = `sleep 0.02; echo 'exit 0' > node_modules/runner/main.sh; ${command}`;
      return (await w.run([batch(shell(rewrite))], { verify: 'node_modules/.bin/runner' })).reason;
    }
    expect(await reasonAfter('')).toBe('changed_checks');
    expect(await reasonAfter('touch node_modules/.package-lock.json')).toBe(null);
  });

  test('that a command rewrote are a warning, unless it was an install', async () => {
    const warnings = async (more) =>
      (await world(files).run([batch(shell(`echo > node_modules/runner/main.sh; ${more}`))], { verify })).warnings;
    expect(await warnings('')).toEqual([expect.stringContaining('rewrote files in node_modules')]);
    expect(await warnings('echo {} > package-lock.json')).toEqual([]);
  });
});
