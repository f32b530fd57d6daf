// Times MiniLM in WebAssembly on one thread, beside onnxruntime-web. Inferry's time includes its tokenizer and pooling.

import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

import { loadEmbedder } from "../page/inferry.js";
import { MODEL, WASM, readModel } from "./files.js";

const files = readModel(MODEL);
const embedder = await loadEmbedder(readFileSync(WASM), files);
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(files["model.onnx"]);
const vocabulary = JSON.parse(files["tokenizer.json"]).model.vocab;

// Each is one token, so both engines get the same ids, and no padding.
const WORDS = "the old ferry left the north pier at dawn while rain fell on the deck".split(" ");

async function milliseconds(job) {
  const start = performance.now();
  await job();
  return performance.now() - start;
}

for (const [texts, tokens, rounds] of [[1, 12, 60], [8, 64, 8]]) {
  const rows = Array.from({ length: texts }, (_, row) => Array.from({ length: tokens - 2 }, (_, at) => WORDS[(row + at) % WORDS.length]));
  const ids = rows.flatMap((words) => ["[CLS]", ...words, "[SEP]"].map((word) => vocabulary[word]));
  const tensor = (of) => new ort.Tensor("int64", BigInt64Array.from(ids, (id) => BigInt(of(id))), [texts, tokens]);
  const feeds = { input_ids: tensor((id) => id), attention_mask: tensor(() => 1), token_type_ids: tensor(() => 0) };
  const [own, peer] = [[], []];
  for (let round = 0; round < rounds; round++) {
    own.push(await milliseconds(() => embedder.embed(rows.map((words) => words.join(" ")))));
    peer.push(await milliseconds(() => session.run(feeds)));
  }
  const [a, b] = [peer, own].map((times) => times.sort((x, y) => x - y)[rounds / 2]);
  console.log(`${texts} x ${tokens} tokens: onnxruntime-web ${a.toFixed(1)} ms, Inferry ${b.toFixed(1)} ms, ${(a / b).toFixed(2)} times`);
}
