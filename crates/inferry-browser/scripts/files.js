// Where the built module and the model are. MODEL and WASM in the environment override it.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const inCheckout = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

export const PAGE = inCheckout("crates/inferry-browser/page");
export const MODEL = process.env.MODEL ?? inCheckout("zoo/minilm");
export const WASM = process.env.WASM ?? inCheckout("target/wasm32-unknown-unknown/release/inferry_browser.wasm");

const NAMES = ["model.onnx", "config.json", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json", "tokenizer.json", "tokenizer_config.json"];

/** The files of a model's folder, as `loadEmbedder` takes them. */
export const readModel = (folder) => Object.fromEntries(NAMES.map((name) => [name, readFileSync(`${folder}/${name}`)]));
