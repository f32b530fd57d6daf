//! The steps that a sentence-transformers model lists in `modules.json`, and their settings.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::source::Store;
use crate::{Error, Pooling, Result};

/// What follows the transformer. A model with no `modules.json` states nothing.
#[derive(Default)]
pub(crate) struct Modules {
    /// What the names of the transformer's files start with: nothing, or a folder and a slash.
    pub(crate) transformer_prefix: String,
    /// The modes whose results are joined end to end.
    pub(crate) pooling: Vec<Pooling>,
    pub(crate) normalize: bool,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    path: String,
    #[serde(rename = "type")]
    class: String,
}

#[derive(Deserialize)]
struct Prompts {
    default_prompt_name: Option<String>,
}

impl Modules {
    /// Reads the list. With `pooling` given, the model's own choice is not read.
    pub(crate) fn read(store: &Store, pooling: Option<Pooling>) -> Result<Modules> {
        let mut modules = Modules { pooling: pooling.into_iter().collect(), ..Modules::default() };
        let Some(entries) = store.json::<Vec<Entry>>("modules.json")? else { return Ok(modules) };
        for (position, Entry { path, class }) in entries.iter().enumerate() {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
            // The library has moved its classes between Python modules, but kept their names.
            let name =
                class.strip_prefix("sentence_transformers.").and_then(|c| c.rsplit('.').next());
            match (position, name) {
                (0, Some("Transformer")) => modules.transformer_prefix = prefix,
                (1, Some("Pooling")) if pooling.is_some() => {}
                (1, Some("Pooling")) => modules.pooling = read_pooling(store, &prefix)?,
                (2, Some("Normalize")) => modules.normalize = true,
                _ => {
                    return Err(Error::Unsupported(format!(
                        "{store}: module {position} of modules.json is {class}; only Transformer, \
                         Pooling and Normalize, in that order, can be run"
                    )));
                }
            }
        }
        let prompts = store.json::<Prompts>("config_sentence_transformers.json")?;
        if let Some(name) = prompts.and_then(|prompts| prompts.default_prompt_name) {
            return Err(Error::Unsupported(format!(
                "{store} puts the prompt {name:?} before every text, and prompts are not supported"
            )));
        }
        Ok(modules)
    }
}

/// A configuration names its modes in `pooling_mode`, or has a boolean for each.
fn read_pooling(store: &Store, prefix: &str) -> Result<Vec<Pooling>> {
    let file = format!("{prefix}config.json");
    let config: Map<String, Value> = store.json(&file)?.ok_or_else(|| store.missing(&file))?;
    let named = |name: &Value| match name {
        Value::String(name) => name.parse(),
        other => Err(store.malformed(&file, format!("{other} is not the name of a pooling mode"))),
    };
    match config.get("pooling_mode") {
        None | Some(Value::Null) => {}
        Some(Value::Array(names)) => return names.iter().map(named).collect(),
        Some(name) => return Ok(vec![named(name)?]),
    }
    for (key, value) in config.iter().filter(|(key, _)| key.starts_with("pooling_mode_")) {
        let known = Pooling::ALL.iter().any(|mode| mode.switch() == key);
        if !(value == false || known && value == true) {
            return Err(Error::Unsupported(format!(
                "{file} in {store}: {key} = {value} is not a pooling mode that can be run"
            )));
        }
    }
    // sentence-transformers takes the mean unless it is switched off, even beside other modes.
    let is_on =
        |mode: &Pooling| config.get(mode.switch()).map_or(*mode == Pooling::Mean, |on| on == true);
    let modes: Vec<Pooling> = Pooling::ALL.into_iter().filter(is_on).collect();
    if modes.is_empty() {
        return Err(store.malformed(&file, "every pooling mode is switched off"));
    }
    Ok(modes)
}
