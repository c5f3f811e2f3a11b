// Turns what a server sent into what a model can read: HTML as Markdown, a PDF's text, and other text as it is.

import { isUtf8 } from 'node:buffer';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { runInNewContext } from 'node:vm';
import TurndownService from 'turndown';
import { messageOf, ToolError } from '../../core/errors.ts';
import { inspectImage } from '../../core/images.ts';
import type { ToolOutput } from '../../core/ports/tool.ts';
import { decode, encodingOf, WINDOWS_1252 } from '../../system/encoding.ts';
import { formatSize, oneLine } from '../../util/text.ts';
import { isPdf, pdfPages } from '../files/pdf.ts';

const CONVERSION_MS = 10_000;
const PIECE_CHARS = 100_000;
const SNIFFED_BYTES = 2048;
const UNREAD_ELEMENTS = ['script', 'style', 'noscript', 'template', 'svg', 'canvas', 'iframe', 'object', 'select'];

interface Download {
  url: URL;
  /** The Content-Type header. */
  type: string;
  bytes: Buffer;
  /** The bytes are only its start. */
  isCut: boolean;
}

/** The part of the DOM that is used here. The project is compiled without a browser's types. */
interface Element {
  nodeName: string;
  textContent: string | null;
  previousElementSibling: Element | null;
  parentNode: Element;
  children: ArrayLike<Element>;
  getAttribute(name: string): string | null;
}

export async function contentOf(download: Download, signal: AbortSignal): Promise<Pick<ToolOutput, 'text' | 'images'>> {
  const { url, type, bytes, isCut } = download;
  const mediaType = inspectImage(bytes)?.mediaType;
  if (mediaType && !isCut) return { text: '[An image.]', images: [{ mediaType, bytes }] };
  const isDocument = isPdf(url.pathname, bytes);
  if (isDocument && !isCut) return { text: await textOfPdf(download, signal) };
  const text = isDocument ? undefined : textOf(download);
  if (text === undefined) {
    const size = `${isCut ? 'over ' : ''}${formatSize(bytes.length)}`;
    throw new ToolError(
      `${url.href} is not text (${oneLine(type, 80) || 'no type'}, ${size}). Download it with shell.`,
    );
  }
  const isHtml = type ? /^\s*(text\/html|application\/xhtml)/i.test(type) : /^\s*<(!doctype html|html)/i.test(text);
  return { text: isHtml ? await markdownOf(text, url, signal) : text };
}

async function textOfPdf({ url, bytes }: Download, signal: AbortSignal): Promise<string> {
  const pages: string[] = [];
  for await (const page of pdfPages(bytes, url.href, signal)) pages.push(page);
  return pages.join('\n');
}

/** Goes by a byte-order mark, then the header, then the page's own tag, and then the bytes. Undefined for binary data. */
function textOf({ type, bytes, isCut }: Download): string | undefined {
  const detected = encodingOf(bytes, { isPartial: isCut });
  const start = bytes.toString('latin1', 0, SNIFFED_BYTES);
  const label =
    /charset\s*=\s*["']?([\w:.-]+)/i.exec(type)?.[1] ??
    /<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*["']?(?!utf-?16)([\w:.-]+)/i.exec(start)?.[1];
  const declared = label && !detected?.bom.length ? decoderFor(label) : undefined;
  if (declared?.encoding.startsWith('utf-16')) return declared.decode(bytes);
  if (!detected) return undefined;
  // Many servers declare UTF-8 or Latin-1 by default, whatever the page is in.
  const isDefault = declared?.encoding === 'utf-8' || (declared?.encoding === 'windows-1252' && isUtf8(bytes));
  if (!declared || isDefault) return decode(bytes, detected).toWellFormed();
  // Node 20 decodes Windows-1252 as Latin-1, which lacks the euro sign and curly quotes.
  return declared.encoding === 'windows-1252' ? decode(bytes, WINDOWS_1252) : declared.decode(bytes);
}

function decoderFor(label: string): InstanceType<typeof TextDecoder> | undefined {
  try {
    return new TextDecoder(label);
  } catch {
    return undefined;
  }
}

/** Converts a long page in pieces, since the time grows faster than the length, and nothing else runs meanwhile. */
async function markdownOf(html: string, url: URL, signal: AbortSignal): Promise<string> {
  const converted: string[] = [];
  for (const piece of piecesOf(html)) {
    converted.push(convertPiece(piece, url));
    await nextTurn(undefined, { signal });
  }
  return converted.filter(Boolean).join('\n\n');
}

/** What must stay in one piece, or else the start of a block. */
const WHOLE_OR_BLOCK = new RegExp(
  String.raw`<!--.*?(?:-->|$)|<(pre|textarea|${UNREAD_ELEMENTS.join('|')})[\s>].*?(?:</\1|$)|<(/?table|tr|p|div|li|dt|h\d|br)[\s/>]`,
  'gis',
);

function* piecesOf(html: string): Iterable<string> {
  let [from, opening, tables] = [0, '', 0];
  for (const { index, 2: tag } of html.matchAll(WHOLE_OR_BLOCK)) {
    const name = tag?.toLowerCase();
    const mayCut = name !== undefined && (tables === 0 || name === 'tr');
    if (mayCut && index - from >= PIECE_CHARS) {
      yield opening + html.slice(from, index);
      // Outside a table, a parser ignores the tags of rows and cells. The empty head keeps a row from being taken for it.
      [from, opening] = [index, tables > 0 ? '<table><thead></thead>' : ''];
    }
    if (name === 'table') tables++;
    if (name === '/table' && tables > 0) tables--;
  }
  yield opening + html.slice(from);
}

function convertPiece(html: string, url: URL): string {
  const convert = (): string => converterFor(url).turndown(html);
  try {
    // A script's time-out is the one way to interrupt synchronous code, and odd markup can take minutes.
    return runInNewContext('convert()', { convert }, { timeout: CONVERSION_MS });
  } catch (error) {
    throw new ToolError(`${url.href} is too large or too deeply nested to read (${messageOf(error)}).`);
  }
}

function converterFor(url: URL): TurndownService {
  const converter = new TurndownService({
    headingStyle: 'atx',
    bulletListMarker: '-',
    // An empty cell must keep its place, or the later ones would move to other columns.
    blankReplacement: (_, node: Element & { isBlock?: boolean }) =>
      ['th', 'td'].includes(nameOf(node)) ? ' |' : node.isBlock ? '\n\n' : '',
  });
  // Nothing renders this Markdown, and a model would copy the backslashes of `max\_size` into code.
  converter.escape = (text) => text;
  function rule(names: string[], replacement: (content: string, element: Element) => string): void {
    converter.addRule(names.join(), { filter: (node: Element) => names.includes(nameOf(node)), replacement });
  }
  function addressIn(element: Element, attribute: string): string | undefined {
    const value = element.getAttribute(attribute);
    const isUseful = value && !/^\s*(#|data:|javascript:)/i.test(value) && URL.canParse(value, url.href);
    return isUseful ? new URL(value, url).href : undefined;
  }

  rule(['title'], (content) => `\n\nTitle: ${content}\n\n`);
  rule(['a'], (content, link) => {
    const address = addressIn(link, 'href');
    return address && content.trim() ? `[${content.trim()}](${address})` : content;
  });
  rule(['img'], (_, image) => {
    const alt = image.getAttribute('alt');
    return alt ? `![${alt}](${addressIn(image, 'src') ?? ''})` : '';
  });
  rule(['pre'], (content, block) => {
    // Highlighters often put each line in an element of its own, with no newline between them.
    const code = (block.textContent?.includes('\n') ? block.textContent : content.replace(/^`+|`+$/g, '')).trimEnd();
    const fence = code.includes('```') ? '````' : '```';
    return `\n\n${fence}\n${code}\n${fence}\n\n`;
  });
  rule(
    ['th', 'td'],
    (content) =>
      ` ${content
        .trim()
        .replace(/\s*\n\s*/g, ' ')
        .replaceAll('|', '\\|')} |`,
  );
  rule(['tr'], (content, row) => {
    const isHeader = !row.previousElementSibling && !row.parentNode.previousElementSibling;
    return `\n|${content}${isHeader ? `\n|${' --- |'.repeat(row.children.length)}` : ''}\n`;
  });
  rule(['thead', 'tbody', 'tfoot'], (content) => content);
  rule(UNREAD_ELEMENTS, () => '');
  return converter;
}

const nameOf = ({ nodeName }: Element): string => nodeName.toLowerCase();
