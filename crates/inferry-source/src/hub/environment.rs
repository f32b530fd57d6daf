//! The environment variables of huggingface_hub, read as it reads them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Result, error};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Environment {
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    pub(super) cache: PathBuf,
    pub(super) offline: bool,
    pub(super) symlinks: bool,
    pub(super) api_timeout: Duration,
    pub(super) download_timeout: Duration,
}

impl Environment {
    /// A variable that is empty counts as not set.
    pub(super) fn read(
        lookup: impl Fn(&str) -> Option<String>,
        user_home: Option<PathBuf>,
    ) -> Result<Environment> {
        let variable = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let is_on = |name| {
            variable(name)
                .is_some_and(|on| ["1", "on", "yes", "true"].contains(&&*on.to_lowercase()))
        };
        let path = |name| {
            let home = || user_home.as_deref()?.to_str();
            let expanded = |text: String| {
                PathBuf::from(&*shellexpand::full_with_context_no_errors(&text, home, &lookup))
            };
            variable(name).map(expanded)
        };
        let timeout = |name| match variable(name).map(|text| text.trim().parse()) {
            None | Some(Ok(0)) => Ok(DEFAULT_TIMEOUT),
            Some(Ok(seconds)) => Ok(Duration::from_secs(seconds)),
            Some(Err(_)) => {
                Err(error::bad_input(format!("{name} is not a whole number of seconds")))
            }
        };

        let caches = path("XDG_CACHE_HOME").or_else(|| Some(user_home.as_ref()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let cache = path("HF_HUB_CACHE").or(path("HUGGINGFACE_HUB_CACHE")).or(in_home("hub"));
        let saved_token = || fs::read_to_string(path("HF_TOKEN_PATH").or(in_home("token"))?).ok();
        let token =
            variable("HF_TOKEN").or(variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token);
        let endpoint = variable("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
        Ok(Environment {
            endpoint: endpoint.trim().trim_end_matches('/').into(),
            token: (token.map(|token| token.trim().to_owned()))
                .filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            cache: cache.ok_or_else(|| {
                error::io("there is no home folder for the Hub's cache; set HF_HOME".into())
            })?,
            offline: is_on("HF_HUB_OFFLINE")
                || variable("HF_HUB_OFFLINE").is_none() && is_on("TRANSFORMERS_OFFLINE"),
            symlinks: !is_on("HF_HUB_DISABLE_SYMLINKS"),
            api_timeout: timeout("HF_HUB_ETAG_TIMEOUT")?,
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn read(home: &Path, variables: &[(&str, &str)]) -> Result<Environment> {
        let lookup =
            |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
        Environment::read(lookup, Some(home.into()))
    }

    #[test]
    fn the_cache_is_where_huggingface_hub_has_it() -> Result<()> {
        let home = tempfile::tempdir().unwrap();
        for (variables, cache) in [
            (&[("HF_HOME", "")][..], ".cache/huggingface/hub"),
            (&[("XDG_CACHE_HOME", "~/xdg")], "xdg/huggingface/hub"),
            (&[("HF_HOME", "~/$KIND"), ("KIND", "models")], "models/hub"),
            (&[("HF_HOME", "~/models"), ("HF_HUB_CACHE", "~/own")], "own"),
        ] {
            assert_eq!(read(home.path(), variables)?.cache, home.path().join(cache));
        }
        Ok(())
    }

    #[test]
    fn the_token_is_the_variable_or_else_the_saved_one() -> Result<()> {
        let home = tempfile::tempdir().unwrap();
        let token = |variable| read(home.path(), &[("HF_HOME", "~"), variable]).unwrap().token;
        assert_eq!(token(("HF_TOKEN", "")), None);
        fs::write(home.path().join("token"), "saved\r\n").unwrap();
        assert_eq!(token(("HF_TOKEN", "")).as_deref(), Some("saved"));
        assert_eq!(token(("HF_TOKEN", "given")).as_deref(), Some("given"));
        assert_eq!(token(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "ON")), None);
        Ok(())
    }
}
