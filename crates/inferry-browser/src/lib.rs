//! An `Embedder` for JavaScript, which `page/inferry.js` wraps. It knows
//! nothing of Inferry but the facade, and needs no generated glue: arguments and results are bytes.
//!
//! ```js
//! const embedder = await loadEmbedder(wasm, { "model.onnx": model, "tokenizer.json": tokenizer, ...settings });
//! const [vector] = embedder.embed(["The ferry leaves at noon."]);
//! ```

#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "functions cross to JavaScript by their plain names")]

use std::cell::RefCell;

use inferry::pipeline::{Embedder, Source};
use inferry::{Error, ErrorKind, Result};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Copies a call's result, or its error's message.
    fn give(bytes: *const u8, len: usize, is_error: bool);
    fn fill_randomly(bytes: *mut u8, len: usize);
}

thread_local! {
    static ARGUMENTS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static EMBEDDER: RefCell<Option<Embedder>> = const { RefCell::new(None) };
}

/// Adds an argument of `len` bytes for the next call, and gives the place to write them.
#[unsafe(no_mangle)]
pub extern "C" fn argument(len: usize) -> *mut u8 {
    ARGUMENTS.with_borrow_mut(|arguments| {
        arguments.push(vec![0; len]);
        arguments.last_mut().expect("it was just added").as_mut_ptr()
    })
}

/// The arguments are the name and then the contents of each of a model's files.
#[unsafe(no_mangle)]
pub extern "C" fn load() {
    call(|arguments| {
        let (mut arguments, mut files) = (arguments.into_iter(), Vec::new());
        while let (Some(name), Some(contents)) = (arguments.next(), arguments.next()) {
            files.push((text(name)?, contents));
        }
        EMBEDDER.set(Some(Embedder::load(&Source::from_bytes(files))?));
        Ok(Vec::new())
    });
}

/// The arguments are texts, and the result is their vectors, one after the other.
#[unsafe(no_mangle)]
pub extern "C" fn embed() {
    call(|arguments| {
        let texts = arguments.into_iter().map(text).collect::<Result<Vec<_>>>()?;
        let embedder = EMBEDDER.with_borrow(Option::clone);
        let embedder =
            embedder.ok_or_else(|| Error::new(ErrorKind::BadInput, "no model is loaded"))?;
        Ok(embedder.embed(&texts)?.vectors.iter().flat_map(|value| value.to_le_bytes()).collect())
    });
}

fn call(work: impl FnOnce(Vec<Vec<u8>>) -> Result<Vec<u8>>) {
    let outcome = work(ARGUMENTS.take());
    let is_error = outcome.is_err();
    let bytes = outcome.unwrap_or_else(|error| error.to_string().into());
    // SAFETY: the host only reads these bytes, and before it returns.
    unsafe { give(bytes.as_ptr(), bytes.len(), is_error) }
}

fn text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|why| Error::from_source(ErrorKind::BadInput, why))
}

/// getrandom's custom backend.
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(
    bytes: *mut u8,
    len: usize,
) -> std::result::Result<(), getrandom::Error> {
    // SAFETY: getrandom gives room for so many bytes.
    unsafe { fill_randomly(bytes, len) };
    Ok(())
}
