// Calls the WebAssembly module of ../src/lib.rs. It works in a page, a worker and Node.

/** `files` has the bytes of each of a model's files, by its path in the model's folder. */
export async function loadEmbedder(wasm, files) {
  let outcome;
  // An address over 2 GiB arrives as a negative number.
  const view = (address, length) => new Uint8Array(instance.exports.memory.buffer, address >>> 0, length >>> 0);
  const host = {
    give: (address, length, isError) => (outcome = { bytes: view(address, length).slice(), isError }),
    fill_randomly: (address, length) => crypto.getRandomValues(view(address, length)),
  };
  const { instance } = await WebAssembly.instantiate(wasm, { host });

  function call(name, values) {
    for (const value of values) {
      const bytes = typeof value === "string" ? new TextEncoder().encode(value) : value;
      view(instance.exports.argument(bytes.length), bytes.length).set(bytes);
    }
    instance.exports[name]();
    if (outcome.isError) throw new Error(new TextDecoder().decode(outcome.bytes));
    return outcome.bytes;
  }

  call("load", Object.entries(files).flat());
  return {
    /** A Float32Array for each text. */
    embed(texts) {
      const all = new Float32Array(call("embed", texts).buffer);
      const width = all.length / texts.length;
      return texts.map((_, row) => all.slice(row * width, (row + 1) * width));
    },
  };
}
