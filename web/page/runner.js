// The main thread's handle on a worker.
import { Refusal } from "../tessera.js";

export class Runner {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  #broken = new Promise((_, reject) => {
    this.#worker.onerror = () => reject(new Refusal("unsupported", "the page's worker did not start"));
  });

  /** The result of one of worker.js's tasks. After `stop` it never comes. */
  ask(task, request) {
    const { port1, port2 } = new MessageChannel();
    const answer = new Promise((resolve, reject) => {
      port1.onmessage = ({ data: { result, failure } }) => {
        port1.close();
        if (failure) reject(new Refusal(failure.code, failure.message));
        else resolve(result);
      };
    });
    this.#worker.postMessage({ task, request }, [port2]);
    return Promise.race([answer, this.#broken]);
  }

  stop() {
    this.#worker.terminate();
  }
}
