// The table of labels as the server last gave it, and the queue of changes on their way there.

import { warn } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";

// The server takes 1 MB in a request, and a change holds more than its text.
const MAX_PASTED_BYTES = 900_000;

const CHANGED_ELSEWHERE = "The labels were changed in another tab or program, and are shown as saved there.";

export class SavedTable {
  table = null;
  messages = [];
  failure = "";
  #waiting = 0;
  #version = "";
  #queue = Promise.resolve();

  /** `draw` is called whenever the table or the state of saving has changed. */
  constructor(draw) {
    this.draw = draw;
  }

  get isSaving() {
    return this.#waiting > 0;
  }

  /** Resolves once every change so far has been saved or refused. */
  settled = () => this.#queue;

  load() {
    return this.#enqueue(async () => {
      const answer = await get("labels");
      if (this.table && answer.version !== this.#version) this.messages = [CHANGED_ELSEWHERE];
      return answer;
    });
  }

  /** Resolves to whether the change was saved. */
  change(change) {
    if (new Blob([JSON.stringify(change.text ?? "")]).size > MAX_PASTED_BYTES) {
      warn("That block is too large to paste. Paste it in parts, or save it as a sheet beside the recordings.");
      return Promise.resolve(false);
    }
    if (!this.isSaving) this.failure = "";
    const saved = this.#enqueue(async () => {
      const answer = await post("labels", { ...change, version: this.#version });
      if (!answer.refusal) this.#version = answer.version;
      this.messages = answer.messages ?? [];
      return answer;
    });
    this.draw();
    saved.then((isSaved) => isSaved && !this.isSaving && this.onSaved?.());
    return saved;
  }

  #enqueue(request) {
    this.#waiting++;
    this.#queue = this.#queue.then(async () => {
      let answer;
      let isSaved = false;
      try {
        answer = await request();
        isSaved = !answer.refusal;
        if (answer.refusal) this.failure = answer.refusal;
      } catch (error) {
        [this.failure, this.messages] = [error.message, []];
        // The page may already show what could not be saved.
        answer = await get("labels").catch(() => null);
      }
      this.#waiting--;
      // An earlier answer would hide what has been typed since, and pass it off as made to that table.
      if (answer && !this.#waiting) [this.table, this.#version] = [answer, answer.version];
      this.draw();
      return isSaved;
    });
    return this.#queue;
  }
}
