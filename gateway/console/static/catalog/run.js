// One entry's request on its way, through any questions, to its result.

import { ask } from "../client.js";
import { bringIntoView, fill, h, isInView } from "../dom.js";
import { duration } from "../format.js";
import { button } from "../widgets.js";
import { answer } from "./questions.js";

export const capabilities = { elicitation: { form: {} } };

/** The latest request for an entry. It goes on while another entry is open. */
export class Run {
  output = h("div.output", { "aria-live": "polite", tabindex: -1 });
  #running = null;

  /** `present(result, took)` gives what is shown at the end. */
  async start(method, params, present) {
    this.#running?.abort();
    const running = (this.#running = new AbortController());
    const { signal } = running;
    const cancel = () => {
      running.abort();
      this.#show(h("p.quiet", {}, "Cancelled."));
    };
    const waiting = () => h("div.row.start", {}, h("p.quiet", {}, "Running…"), button("Cancel", cancel));
    this.#show(waiting());
    bringIntoView(this.output);
    try {
      for (let retry = {}; ; this.#show(waiting())) {
        const started = performance.now();
        const result = await ask(method, { ...params, ...retry }, { capabilities, signal });
        if (result.resultType !== "input_required") {
          return this.#show(present(result, duration((performance.now() - started) / 1000)));
        }
        const inputResponses = await answer(result.inputRequests ?? {}, { show: (form) => this.#show(form), cancel, signal });
        retry = { requestState: result.requestState, inputResponses };
        // The upstream may be waiting for the answer, so it is told, and what it says is dropped.
        if (signal.aborted) return await ask(method, { ...params, ...retry }, { capabilities });
      }
    } catch (error) {
      if (!signal.aborted) this.#show(h("p.notice.bad.prose", { role: "alert" }, error.message));
    }
  }

  /** Returns whether the person is looking. The page does not move if they have scrolled away. */
  #show(content) {
    const watched = isInView(this.output);
    if (this.output.contains(document.activeElement)) this.output.focus({ preventScroll: true });
    fill(this.output, content);
    if (watched) bringIntoView(this.output);
    return watched;
  }
}
