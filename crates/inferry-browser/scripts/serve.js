// Serves the page, the module and the model on loopback.

import { fileURLToPath } from "node:url";
import express from "express";

import { MODEL, PAGE, WASM } from "./files.js";

export const app = express()
  .use(express.static(PAGE))
  .use("/model", express.static(MODEL))
  .get("/inferry_browser.wasm", (_, response) => response.sendFile(WASM, { dotfiles: "allow" }));

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  app.listen(8080, "127.0.0.1", () => console.log("http://127.0.0.1:8080"));
}
