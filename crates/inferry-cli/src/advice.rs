//! Words an error for the terminal. The libraries name a setting that would help, and this its option.

/// The error with its causes, and the option that can supply what the model lacks.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.to_string());
        // These messages are whole, so their sources would only repeat them.
        if let Some(error) = cause.downcast_ref::<inferry::Error>() {
            return parts.join(": ") + advice(error.setting(), false);
        }
        if cause.is::<inferry::ImportError>() {
            break;
        }
        #[cfg(feature = "serve")]
        if let Some(inferry_server::Error::Model { setting, .. }) = cause.downcast_ref() {
            return parts.join(": ") + advice(*setting, true);
        }
    }
    parts.join(": ")
}

/// `serve` has several models, so its options say which they are for.
fn advice(setting: Option<&str>, names_model: bool) -> &'static str {
    match (setting, names_model) {
        (Some("pooling"), false) => "; give --pooling, such as mean or cls",
        (Some("pooling"), true) => "; give one (--pooling NAME=mean, for example)",
        (Some("max_tokens"), false) => "; give --max-tokens",
        (Some("max_tokens" | "context_length"), true) => "; give one (--max-tokens NAME=N)",
        (Some("context_length"), false) => "; give --context-length",
        (Some("max_new_tokens"), false) => "; give --max-new-tokens",
        (Some("rules"), _) => "\n# Give the table with --rules FILE.",
        (Some("architectures"), _) => "; --rules FILE adds one",
        _ => "",
    }
}
