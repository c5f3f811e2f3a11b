// Patterns for the wording of providers' errors, used by the table in rules.ts. They ignore case, and are matched
// against at most a few thousand characters, one message a line.

const group = ({ source }: RegExp): string => `(?:${source})`;
const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(group).join('|'), 'i');
const inRow = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(group).join(''), 'i');
/** Both, in either order, within a sentence or so. */
const near = (a: RegExp, b: RegExp): RegExp => anyOf(inRow(a, /.{0,120}/, b), inRow(b, /.{0,120}/, a));
/** Matches `word`, except in a model's name, such as `kimi-k2-thinking`, or in a list of accepted values. */
const subject = (word: RegExp): RegExp =>
  inRow(/(?<![\w/-])/, word, /(?![\w-])(?<!(values are|(expected|be) one of|expected tags).{0,200})/);

const THINKING = subject(/(enable_|redacted_|include_)?(thinking|reasoning|thought)(_\w{1,20})?/);
const IMAGE = subject(/(input_)?images?(_url|_data)?|vision|multi-?modal|mmproj/);
const TOOLS = /\b(tool[ _-](use|call(s|ing)?|choice)|function[ _-]call(s|ing)?|tools|functions)\b/;
const WINDOW = /context[ _-]?(length|window|size|limit)|\bn_ctx\b|max_(seq|model)_len|(model|sequence) length/;

const UNSUPPORTED = /(not|n['’]t) (\w+ ){0,2}(support|allow|permit|accept|enabled)|unsupported|only supported/;
const UNKNOWN = /unrecogni[sz]ed|unknown|unexpected|extra (inputs|fields)|no such field/;
const TOO_MUCH = /exceed|too (long|large|big|many)|(greater|longer|larger|more|less) than|overflow|>=|reached/;

export const MODEL_WROTE_A_BAD_CALL = anyOf(
  /error parsing tool call|tool call validation failed/,
  /model produced invalid|failed to parse (input at pos|tool call)/,
);

/** One request exceeds the limit of tokens per minute, so waiting is useless: it has to shrink. */
export const ONE_REQUEST_EXCEEDS_THE_RATE = anyOf(/request too large for .{0,200}tokens per/);

/** Alibaba sends these with OpenAI's code for no credit. */
export const PER_MINUTE_QUOTA = anyOf(/(?<!free )allocated quota exceeded|error-code#token-limit/);

export const NO_CREDIT = anyOf(
  /insufficient[ _](\w+ )?(balance|credits?|funds|quota)|payment required/,
  /(balance|credits?|quota) (is |are )?(too low|insufficient|not enough|depleted)/,
  /(balance|credits|free tier)( of the model)? (is|are|has been|have been) (exhausted|used up)/,
  /\b(out of|no|any|enough|more|all available) (remaining )?credits/,
  /(spend(ing)?|credit|billing hard) (limit|cap)|specified (\w+ )?API usage limit/,
  /budget (has been |limit )?exceeded|exceeded ?budget|key limit exceeded/,
  /billing (\w+ ){0,3}(enabled|disabled)|enable billing|account is (in good standing|not active)/,
  /(plan|subscription|package|trial) (has )?expired|out of extra usage|extra usage is required/,
  /quota exceeded for metric: \S+ limit: 0\b|free allocated quota/,
  /欠费|余额不足|额度(不足|已用尽)/,
);

/** Gemini says the same of a limit that is back in a minute. */
export const QUOTA_IS_SPENT = anyOf(/exceeded your current quota(?![\s\S]*(gemini|resource_exhausted))/);

export const OVERLOADED = anyOf(
  /overloaded|high (demand|traffic|load)|(heavy|excessive) load|queue is full/,
  /\b(at|over|no|out of|insufficient) capacity|capacity (\w+ )?(exceeded|exhausted)/,
  /(server|service|system|engine|model)s? (is |are )?(\w+ )?busy/,
  /负载|繁忙|访问量过大/,
);

export const RATE_LIMITED = anyOf(
  /\brate[ _-]?limit|too many (\w+ )?(requests|connections)|throttl|resource.{1,10}exhausted/,
  /(tokens|requests) per (sec|min|hour|day)|please wait before|usage limit|concurrency limit/,
);

export const WINDOW_IS_FULL = anyOf(
  near(WINDOW, TOO_MUCH),
  /max(imum)? (context|prompt|input) (length|size|tokens)|context.{0,5}overflow/,
  /(prompt|input|conversation|context)s? (\w+ ){0,2}too long|prompt exceeds? (the )?max/,
  /(reduce|shorten) the (length of the )?(messages|prompt|input)/,
  /(input|prompt)[ _](token count|tokens|length).{0,60}(exceed|too long|should be|more than)/,
  // What is left for the reply is too little, or less than nothing.
  /tokens.{1,5}max_new_tokens|max_tokens must be at least 1, got -\d/,
  /上下文.{0,12}超|超.{0,12}上下文|prompt ?超长/,
);

export const CONTENT_IS_REFUSED = anyOf(
  /content[ _](management |filtering )?(policy|filter)|usage (polic|guideline)/,
  /(was|been) flagged|(inappropriate|unsafe|sensitive|prohibited)[ _]content/,
  /safety (system|filter|check|reason|polic)|blocked by (\w+ )?guardrail/,
  /content exists risk|considered high risk|new_sensitive|敏感/,
);

export const ACCESS_DENIED = anyOf(
  near(
    /api[ _-]?key|credentials|(access|security|bearer) token/,
    /invalid|incorrect|not valid|expired|missing|revoked|wrong|key not found/,
  ),
  /organization (has been (disabled|restricted)|must be verified)|not allowed to (use|access) (\w+ )?model/,
  /(location|territory) (is )?not supported|not allowed from unsupported countries/,
);

export const BAD_SCHEMA = anyOf(/invalid schema for|input_schema|function_declarations/);

export const ROLES_OUT_OF_ORDER = anyOf(
  /role .?user.? after role .?tool|user.{0,30}(cannot|can't|must not|may not) (\w+ )?(follow|after).{0,20}tool/,
  /expected .?assistant.{0,30}after.{0,10}tool/,
  /(must|should) alternate|alternating|(successive|consecutive) user/,
  /blocks and tool result blocks cannot be provided in the same turn/,
  // What a model takes in mid-conversation, a gateway in front of it may not.
  /role .?(system|developer).? is not supported|unexpected role .{0,2}system|messages\.\d+\.role/,
  /defer_loading|tool_addition|mid-conversation|additional_tools|prompt_cache_(breakpoint|key)/,
);

export const THINKING_IS_REFUSED = anyOf(
  near(THINKING, anyOf(UNSUPPORTED, UNKNOWN, /不支持/)),
  near(THINKING, /signature|missing|passed back|required|must|cannot|invalid|may (only|not)|incompatible|not match/),
  /thought_?signature|budget_tokens|encrypted[ _]content|reasoningEffort|thinking_?(config|budget)/,
);

export const IMAGE_IS_REFUSED = anyOf(
  near(IMAGE, anyOf(UNSUPPORTED, UNKNOWN, TOO_MUCH)),
  near(IMAGE, /invalid|not (a |be )?valid|not match|could not|cannot|unable|fail|at most|too small|must|not meet/),
  near(IMAGE, /no endpoints|missing data|not loaded|supports up to|illegal|empty/),
  /not an? (multi-?modal|vision|VLM)/,
  // A model without vision demands string content, and only a message with an image has any other kind.
  /content.? must be a string|(图片|图像).{0,12}(错误|失败)|不支持.{0,6}(图片|图像)/,
);

/** Stricter than the others, since many errors about one call or one tool have the same words. */
export const TOOLS_ARE_REFUSED = anyOf(
  inRow(
    anyOf(UNSUPPORTED, UNKNOWN, /that support|no \w+ provider support/),
    /\w*( (the|request|param\w*|argument|field|name|supplied|native))*\W{1,4}/,
    TOOLS,
    /(?![.[]\d| id| type)/,
  ),
  inRow(TOOLS, /\W{1,3}((is|are|param\w*|currently) )*/, anyOf(UNSUPPORTED, /not available|extra inputs/)),
  /--jinja|enable-auto-tool-choice|does not support param\w*: \[[^\]]*'tools'|不支持.{0,6}(工具|函数)/,
);

/** About `max_tokens` alone: a shorter conversation wouldn't help. */
export const REPLY_LIMIT_IS_WRONG = anyOf(
  /max(_completion|_output)?_?tokens.{0,40}(too large|>|must be|range|exceed)|maximum tokens you requested/,
);

export const TOO_MANY_TOKENS = anyOf(
  near(/\b(prompt|inputs?|messages?|conversation|request)\b/, /tokens? limit|\d tokens.{0,30}(exceed|too l)/),
  /too many (\w+ )?tokens|exceed.{0,50}tokens|token limit (\w+ )?exceeded|exceed\w* (\w+ ){0,3}token limit/,
  /too large.{0,60}\d tokens|content.{0,3}: string too long/,
);

export const TOO_MANY_BYTES = anyOf(
  /(request|payload|entity|body|message)( size)? (is )?(too (large|big)|exceed)/,
  /too many total text bytes|body.{0,30}length limit exceeded/,
);

export const NO_SUCH_MODEL = anyOf(
  /\b(model|deployment)s?\b.{0,150}(not (be )?found|n['o]t exist|decommissioned|retired|no longer)/,
  /(invalid|unknown|unsupported|no such|not a valid|non-serverless) model|no models? loaded|no endpoints found/,
  /model (identifier |id |name )?(is|has been) (invalid|not supported|deprecated)|supported (API )?model names/,
  /end of its life|on-demand throughput|模型不存在|无可用渠道/,
);
