// The table that gives each provider error its failure category.

import type { ModelCategory } from '../../core/failure.ts';
import * as patterns from './error-patterns.ts';

/** Gives its category to a provider's error that fits all of its matchers. The first rule that fits wins. */
export interface FailureRule {
  category: ModelCategory;
  /** The HTTP status, or the one that the body states. */
  status?: number | readonly number[];
  /** Any code or type in the body, such as `insufficient_quota`. A string must equal it, in upper or lower case. */
  code?: string | RegExp;
  /** The provider's words. A string must occur in them, in upper or lower case. */
  message?: string | RegExp;
}

/**
 * Codes and words come before statuses, as a 429 may mean no credit and a 500 an overflow. Where two rows fit the same
 * error, the narrower comes first.
 */
export const RULES: readonly FailureRule[] = [
  // Errors whose own code or status is misleading.
  { category: 'server_error', code: /^(tool_use_failed|output_parse_failed|malformed_function_call)$/i },
  { category: 'server_error', message: patterns.MODEL_WROTE_A_BAD_CALL },
  { category: 'context_overflow', message: patterns.ONE_REQUEST_EXCEEDS_THE_RATE },
  { category: 'rate_limit', message: patterns.PER_MINUTE_QUOTA },

  // Waiting won't help.
  { category: 'billing', status: 402 },
  { category: 'billing', code: /insufficient_?(user_)?(quota|balance|credit|funds)|credits?_?(limit|error)/i },
  { category: 'billing', code: /billing|payment|arrearage|overdue|budget_?exceeded|current_quota|freetieronly/i },
  { category: 'billing', message: patterns.NO_CREDIT },

  // Waiting will help. These messages often mention tokens, quotas and billing too.
  { category: 'overloaded', code: /overload|capacity|queue_(exceeded|full)|server_?(is_)?busy|slow_down/i },
  { category: 'overloaded', message: patterns.OVERLOADED },
  { category: 'rate_limit', code: /rate_?limit|throttl|too_?many_?requests|resource_exhausted|usage_?limit/i },
  { category: 'billing', message: patterns.QUOTA_IS_SPENT },
  { category: 'rate_limit', message: patterns.RATE_LIMITED },

  { category: 'context_overflow', code: /context_?(length|window|size)?_?exceeded|exceed_context|prompt_too_long/i },
  { category: 'context_overflow', code: /max_prompt_tokens_exceeded|^tokens_limit_reached$/i },
  { category: 'context_overflow', message: patterns.WINDOW_IS_FULL },
  { category: 'rate_limit', status: 429 },

  // The request is refused whatever its form.
  { category: 'content_filter', code: /content_?(filter|policy)|moderation|responsibleai|data_?inspection|sensitive/i },
  { category: 'content_filter', code: /^(safety|prohibited_content|recitation|blocklist|invalid_prompt)$/i },
  { category: 'content_filter', code: /^(cyber|bio)_policy$|policy_violation$/i },
  { category: 'content_filter', message: patterns.CONTENT_IS_REFUSED },
  { category: 'model_not_found', code: /(model|deployment)_?(not_?(found|available|supported|exist)|decommissioned)/i },
  { category: 'model_not_found', code: /^(invalid|unknown|unsupported|unavailable)_model(_id|_name)?$/i },
  { category: 'auth', code: /api_?key|authenticat|unauthori[sz]ed|(invalid|expired)_?token|account_deactivated/i },
  { category: 'auth', message: patterns.ACCESS_DENIED },
  { category: 'auth', status: 401 },

  // A part of it is refused, which Belay can change. A tool's schema may hold any word, so that is ruled out first.
  { category: 'bad_request', message: patterns.BAD_SCHEMA },
  { category: 'message_order', message: patterns.ROLES_OUT_OF_ORDER },
  { category: 'thinking_format', message: patterns.THINKING_IS_REFUSED },
  { category: 'image_rejected', code: /image/i },
  { category: 'image_rejected', message: patterns.IMAGE_IS_REFUSED },
  { category: 'tools_unsupported', message: patterns.TOOLS_ARE_REFUSED },

  // Less specific wordings.
  { category: 'bad_request', message: patterns.REPLY_LIMIT_IS_WRONG },
  { category: 'context_overflow', message: patterns.TOO_MANY_TOKENS },
  { category: 'payload_too_large', code: /(request|payload|entity|body|content)_?too_?large/i },
  { category: 'payload_too_large', message: patterns.TOO_MANY_BYTES },
  { category: 'payload_too_large', status: 413 },
  { category: 'auth', status: [403, 407] },
  { category: 'model_not_found', message: patterns.NO_SUCH_MODEL },

  // The status, or for an error inside a stream the code that stands for one.
  { category: 'model_not_found', status: [404, 410] },
  { category: 'overloaded', status: [498, 529] },
  { category: 'server_error', status: [408, 409, 424, 425, 499, ...range(500, 599)] },
  { category: 'auth', code: /permission|^forbidden|access_?denied/i },
  { category: 'bad_request', status: range(300, 499) },
  { category: 'model_not_found', code: /^not_?found/i },
  { category: 'bad_request', code: /invalid_?(request|argument|parameter)|bad_?request|validation/i },
];

function range(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}
