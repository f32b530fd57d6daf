// The page in Chromium, against the vectors of sentence-transformers. SCREENSHOT names a file for a picture of it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { chromium } from "playwright-core";

import { loadEmbedder } from "../page/inferry.js";
import { MODEL, WASM, readModel } from "../scripts/files.js";
import { app } from "../scripts/serve.js";

const reference = JSON.parse(readFileSync(new URL("../../inferry-server/tests/clients/minilm_vectors.json", import.meta.url)));

test("the page embeds and searches", { timeout: 300_000 }, async (t) => {
  const server = app.listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 900, height: 760 } });
  await page.goto(`http://127.0.0.1:${server.address().port}`);
  await page.locator("progress").waitFor({ state: "hidden", timeout: 120_000 });
  assert.match(await page.locator("#status").textContent(), /^Closest/);
  assert.equal(await page.locator("progress").evaluate((bar) => bar.value), 1);
  assert.match(await page.locator("li").first().textContent(), /Dogs/);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });

  const embed = async (texts) => (await (await import("./search.js")).embed(texts)).map((vector) => [...vector]);
  const vectors = await page.evaluate(embed, reference.texts);
  reference.expected.forEach((expected, row) => {
    assert.ok(expected.every((value, at) => Math.abs(value - vectors[row][at]) < 1e-4), `text ${row}`);
  });

  await page.fill("#passages", "Trains run hourly.\n<b>Soup</b> is served for lunch.");
  await page.fill("#query", "What can I eat?");
  await page.click("button");
  await page.locator("li:first-child", { hasText: "<b>Soup</b>" }).waitFor();
});

// Rounding to 8 bits turns a vector by a little, and a wrong product by a lot.
test("a model of 8 bits gives nearly the same vectors", async () => {
  const embedder = await loadEmbedder(readFileSync(WASM), readModel(`${MODEL}-int8`));
  embedder.embed(reference.texts).forEach((vector, row) => {
    const cosine = reference.expected[row].reduce((sum, value, at) => sum + value * vector[at], 0);
    assert.ok(cosine > 0.95, `text ${row} has a cosine of ${cosine}`);
  });
});
