// omp's HTTP layer retries a 429 or 5xx ten times with no event: for 30 s, or ten minutes with Retry-After.
// With the header below, that layer passes the response on to the session, which reports retries and knows fallbacks.
const MODEL_ENDPOINT = /\/(chat\/completions|responses)(\?|$)/;
const send = globalThis.fetch;

globalThis.fetch = Object.assign(async (target, options) => {
  const response = await send(target, options);
  if ((response.status !== 429 && response.status < 500) || !MODEL_ENDPOINT.test(response.url)) return response;
  const marked = new Response(response.body, response);
  marked.headers.set("rate_limit_type", "max_parallel_requests");
  return marked;
}, send);

export default function () {}
