// Ranks the lines of the text box by how close their vectors are to the query's.

const [form, query, passages, status, bar, results] = ["form", "#query", "#passages", "#status", "progress", "ol"].map(
  (selector) => document.querySelector(selector),
);
const worker = new Worker("worker.js", { type: "module" });
const waiting = new Map();
const vectors = new Map();
let requests = 0;

worker.onmessage = ({ data: { id, progress, ...answer } }) => {
  if (progress) {
    if (progress.total) bar.value = progress.done / progress.total;
    status.textContent = `Downloading the model: ${Math.round(progress.done / 1e6)} MB`;
  } else {
    waiting.get(id)(answer);
    waiting.delete(id);
  }
};

/** The vector of each text, of length 1. */
export async function embed(texts) {
  const id = requests++;
  const answer = await new Promise((resolve) => {
    waiting.set(id, resolve);
    worker.postMessage({ id, texts });
  });
  if (answer.error) throw new Error(answer.error);
  return answer.vectors;
}

function row({ line, score }) {
  const [item, number] = [document.createElement("li"), document.createElement("output")];
  number.textContent = score.toFixed(2);
  item.append(number, line);
  return item;
}

async function search() {
  const lines = passages.value.split("\n").filter((line) => line.trim());
  const unseen = lines.filter((line) => !vectors.has(line));
  try {
    const [wanted, ...fresh] = await embed([query.value, ...unseen]);
    unseen.forEach((line, index) => vectors.set(line, fresh[index]));
    const cosine = (line) => vectors.get(line).reduce((sum, value, index) => sum + value * wanted[index], 0);
    const ranked = lines.map((line) => ({ line, score: cosine(line) })).sort((a, b) => b.score - a.score);
    results.replaceChildren(...ranked.map(row));
    status.textContent = "Closest in meaning first. Nothing that you type leaves this page.";
  } catch (error) {
    status.textContent = `It failed: ${error.message}`;
  }
  bar.hidden = true;
}

form.onsubmit = (event) => {
  event.preventDefault();
  search();
};
search();
