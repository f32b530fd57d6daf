// Where the built module and the model are. MODEL and WASM in the environment override it.

import { fileURLToPath } from "node:url";

const inCheckout = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

export const PAGE = inCheckout("crates/inferry-browser/page");
export const MODEL = process.env.MODEL ?? inCheckout("zoo/minilm");
export const WASM = process.env.WASM ?? inCheckout("target/wasm32-unknown-unknown/release/inferry_browser.wasm");
