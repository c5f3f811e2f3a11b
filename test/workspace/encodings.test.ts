import iconv from 'iconv-lite';
import { expect, test } from 'vitest';
import { openWorkspace } from './support.ts';

const hex = (digits: string) => Buffer.from(digits, 'hex');
const source = (comment: Buffer, value: Buffer | string) =>
  Buffer.concat([Buffer.from('// '), comment, Buffer.from('\nlabel = "'), Buffer.from(value), Buffer.from('";\n')]);

// The encoding's name, a comment and its bytes, and a word and its bytes.
const SAMPLES = [
  [
    'gb18030',
    '这个函数用来计算温度的上限，如果超过就报警',
    hex('d5e2b8f6baafcafdd3c3c0b4bcc6cbe3cec2b6c8b5c4c9cfcfdea3acc8e7b9fbb3acb9fdbecdb1a8beaf'),
    '45°C',
    hex('3435a1e343'),
  ],
  [
    'shift_jis',
    'この関数は温度の上限を計算して表示します',
    hex('82b182cc8ad6909482cd89b7937882cc8fe38cc082f08c768e5a82b582c4955c8ea682b582dc82b7'),
    '表',
    hex('955c'),
  ],
  [
    'euc-kr',
    '이 함수는 온도의 상한을 계산합니다 그리고 사용자에게 알립니다',
    hex(
      'c0cc20c7d4bcf6b4c220bfc2b5b5c0c720bbf3c7d1c0bb20b0e8bbeac7d5b4cfb4d920b1d7b8aeb0ed20bbe7bfebc0dabfa1b0d420becbb8b3b4cfb4d9',
    ),
    '온도',
    hex('bfc2b5b5'),
  ],
  [
    'windows-1251',
    'Эта функция вычисляет верхний предел температуры, после которого нужно остановить процесс',
    hex(
      'ddf2e020f4f3edeaf6e8ff20e2fbf7e8f1ebffe5f220e2e5f0f5ede8e920eff0e5e4e5eb20f2e5ecefe5f0e0f2f3f0fb2c20efeef1ebe520eaeef2eef0eee3ee20edf3e6edee20eef1f2e0edeee2e8f2fc20eff0eef6e5f1f1',
    ),
    'жар',
    hex('e6e0f0'),
  ],
  [
    'windows-1252',
    'informações não são opções, e a função está disponível',
    iconv.encode('informações não são opções, e a função está disponível', 'latin1'),
    'ação',
    hex('61e7e36f'),
  ],
] as const;

test.each(SAMPLES)('a file in %s is read and edited in that encoding', async (name, text, comment, word, bytes) => {
  const w = await openWorkspace({ f: source(comment, 'old') });
  expect(await w.text('read', { path: 'f' })).toContain(
    `1\t// ${text}\n2\tlabel = "old";\n[Not UTF-8: shown as ${name}`,
  );
  await w.edit('f', 'old', word);
  expect(w.bytes('f')).toEqual(source(comment, bytes));
});

test('a character that the detected encoding lacks is refused', async () => {
  const before = source(SAMPLES[1][2], 'old');
  const w = await openWorkspace({ f: before });
  await expect(w.edit('f', 'old', '😀')).rejects.toThrow(/"😀" can't be stored/);
  expect(w.bytes('f')).toEqual(before);
});

test('bytes that the detected encoding would lose survive an edit', async () => {
  const comment = Buffer.concat([SAMPLES[0][2], Buffer.from(' \xff ', 'latin1')]);
  const w = await openWorkspace({ f: source(comment, 'old') });
  await w.edit('f', 'old', 'new');
  expect(w.bytes('f')).toEqual(source(comment, 'new'));
});

test('grep finds what read shows, in a folder of files in different encodings', async () => {
  const files = SAMPLES.map(([, , comment, , bytes], index) => [`f${index}`, source(comment, bytes)]);
  const w = await openWorkspace(Object.fromEntries(files));
  for (const [index, [, text]] of SAMPLES.entries()) {
    expect(await w.text('grep', { pattern: text })).toBe(`f${index}:1:// ${text}`);
  }
  expect(await w.text('grep', { pattern: '温度', path: 'f1' })).toBe(`f1:1:// ${SAMPLES[1][1]}`);
  expect(await w.text('grep', { pattern: '湿度' })).toMatch(/^No matches/);
});

test('where there is too little text to detect the encoding, new characters need its name', async () => {
  const comment = hex('cec2b6c8c9cfcfde');
  const w = await openWorkspace({ f: source(comment, 'old') });
  await expect(w.edit('f', 'old', '45°C')).rejects.toThrow(/"°" can't be stored.*"encoding": "gb18030"/);
  await w.edit('f', 'old', '45 C');
  expect(w.bytes('f')).toEqual(source(comment, '45 C'));
  await w.call('edit', { path: 'f', old_string: '45 C', new_string: '45°C', encoding: 'GBK' });
  expect(w.bytes('f')).toEqual(source(comment, hex('3435a1e343')));
});

test.each([
  ['gbk', '温'],
  ['gbk', 'CPU温 45℃'],
  ['gbk', '状态 温'],
  ['macintosh', 'l’icône'],
  ['windows-1250', 'Příliš žluťoučký kůň'],
  ['cp850', 'einschließen'],
  ['iso-8859-15', 'Länge'],
  ['windows-1252', 'Größe äöüß ÄÖÜß áéíóú àèìòù âêîôû ————————'],
])(
  'text too short or odd to detect is never edited on a guess, and its encoding can be named: %s %s',
  async (encoding, text) => {
    const w = await openWorkspace({ f: source(iconv.encode(text, encoding), 'old') });
    expect(await w.text('read', { path: 'f' })).toContain('which is a guess');
    await expect(w.edit('f', 'old', '°')).rejects.toThrow(/can't be stored/);
    expect(await w.text('read', { path: 'f', encoding })).toContain(`// ${text}\n`);
    await w.call('edit', { path: 'f', old_string: 'old', new_string: '°', encoding });
    expect(w.bytes('f')).toEqual(source(iconv.encode(text, encoding), iconv.encode('°', encoding)));
  },
);

test('a named encoding converts a file that is written, and must fit one that is read or edited', async () => {
  const w = await openWorkspace({ f: hex('636166e9'), wide: Buffer.from('né', 'utf16le') });
  await expect(w.call('read', { path: 'f', encoding: 'utf8' })).rejects.toThrow(/isn't valid utf-8/);
  for (const encoding of ['base64', 'hex', 'klingon']) {
    await expect(w.call('write', { path: 'f', content: 'x', encoding })).rejects.toThrow(/is no text encoding/);
  }
  await w.call('write', { path: 'f', content: 'café →', encoding: 'UTF-8' });
  expect(w.read('f')).toBe('café →');
  expect(await w.text('read', { path: 'wide', encoding: 'utf-16le' })).toBe('1\tné');
});

test.each([
  ['gbk', '温度上限'],
  ['shift_jis', '温度'],
  ['shift_jis', 'テスト'],
  ['euc-jp', 'これは温度'],
  ['euc-kr', '최대 온도'],
  ['big5', '溫度上限'],
  ['windows-1251', 'Привет, мир'],
  ['windows-1250', 'Zażółć gęślą jaźń'],
  ['iso-8859-2', 'Zażółć gęślą jaźń'],
  ['windows-1254', 'Sıcaklık üst sınırı aşıldı, çıkış'],
  ['windows-1257', 'Ši funkcija apskaičiuoja didžiausią leistiną temperatūrą'],
  ['windows-1253', 'ανώτατη θερμοκρασία'],
  ['windows-1255', 'הטמפרטורה המרבית'],
  ['windows-1256', 'درجة الحرارة'],
  ['windows-874', 'เกินขีดจำกัด'],
  ['koi8-r', 'верхний предел'],
  ['cp866', 'верхний предел'],
  ['windows-1252', 'très élevé, à côté'],
  ['windows-1252', '© 2020, 45°C'],
  ['windows-1252', 'Søren Müller, José Núñez'],
])('a few words in %s are read right, and an edit is right or refused: %s', async (name, text) => {
  const w = await openWorkspace({ f: source(iconv.encode(text, name), 'old') });
  expect(await w.text('read', { path: 'f' })).toContain(`// ${text}\n`);
  expect(await w.text('grep', { pattern: '^// .+$' })).toBe(`f:1:// ${text}`);
  for (const added of ['°', 'è', 'š', '温', 'я']) {
    const before = w.bytes('f');
    const isMade = await w.edit('f', 'old', `${added} old`).catch(() => false);
    expect(iconv.decode(w.bytes('f'), name)).toBe(
      iconv.decode(before, name).replace('old', isMade ? `${added} old` : 'old'),
    );
  }
});

test.each([
  ['shift_jis', '表'],
  ['windows-1251', 'в и'],
  ['big5', '度'],
  ['windows-1257', 'brīdina lietotāju'],
  ['windows-1250', 'maximă şi funcţie'],
])('isolated characters in %s are no reason to store Western ones', async (name, text) => {
  const w = await openWorkspace({ f: source(iconv.encode(text, name), 'old') });
  await expect(w.edit('f', 'old', 'é')).rejects.toThrow(/can't be stored/);
});

test.each([
  ['gbk', SAMPLES[0][1], '报警', 'ñ'],
  ['iso-8859-7', 'Αυτή η συνάρτηση υπολογίζει την ανώτατη θερμοκρασία και ειδοποιεί τον χρήστη', 'όριο', 'Ά'],
  ['iso-8859-2', 'a upozorní', 'í', 'š'],
])('a file in %s takes only what its look-alike would store the same way', async (name, text, safe, unsafe) => {
  const w = await openWorkspace({ f: source(iconv.encode(text, name), 'old') });
  await expect(w.edit('f', 'old', unsafe)).rejects.toThrow(/can't be stored/);
  await w.edit('f', 'old', safe);
  expect(w.bytes('f')).toEqual(source(iconv.encode(text, name), iconv.encode(safe, name)));
});

test('a file that declares its encoding is taken at its word', async () => {
  const w = await openWorkspace({ f: iconv.encode('# -*- coding: gbk -*-\n# 温\nold\n', 'gbk') });
  await w.edit('f', 'old', '45°C');
  expect(iconv.decode(w.bytes('f'), 'gbk')).toContain('# 温\n45°C');
});

test('grep for an ASCII word shows its line right, and never matches half a character', async () => {
  const w = await openWorkspace({ f: source(SAMPLES[1][2], SAMPLES[1][4]) });
  expect(await w.text('grep', { pattern: 'label' })).toBe('f:2:label = "表";');
  // The second byte of 計 is a "v".
  expect(await w.text('grep', { pattern: 'v' })).toMatch(/^No matches/);
});

test('grep finds a word in UTF-8 and legacy files at once, in order', async () => {
  const w = await openWorkspace({ a: SAMPLES[0][2], b: '温度', c: SAMPLES[1][2] });
  expect(await w.text('grep', { pattern: '温度' })).toBe(`a:1:${SAMPLES[0][1]}\nb:1:温度\nc:1:${SAMPLES[1][1]}`);
});
