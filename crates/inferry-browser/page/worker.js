// Downloads the model and embeds texts, so that the page's own thread stays free.

import { loadEmbedder } from "./inferry.js";

const SETTINGS = ["config.json", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"];
const TOKENIZER = ["tokenizer.json", "tokenizer_config.json"];

async function download(url, report = () => {}) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: ${response.status} ${response.statusText}`);
  const total = Number(response.headers.get("Content-Length"));
  let done = 0;
  const counter = new TransformStream({
    transform(chunk, next) {
      report({ done: (done += chunk.length), total });
      next.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(response.body.pipeThrough(counter)).arrayBuffer());
}

async function load() {
  const file = async (name, report) => [name, await download(`model/${name}`, report)];
  const weights = file("model.onnx", (progress) => postMessage({ progress }));
  const others = [...SETTINGS, ...TOKENIZER].map((name) => file(name));
  const [wasm, ...files] = await Promise.all([download("inferry_browser.wasm"), weights, ...others]);
  return loadEmbedder(wasm, Object.fromEntries(files));
}

const embedder = load();

onmessage = async ({ data: { id, texts } }) => {
  try {
    postMessage({ id, vectors: (await embedder).embed(texts) });
  } catch (error) {
    postMessage({ id, error: error.message });
  }
};
