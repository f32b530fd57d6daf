//! Progress on standard error. Bars are drawn only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates here are valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A count of the texts done so far.
pub(crate) fn texts() -> ProgressBar {
    bar("{spinner} {human_pos} texts in {elapsed}")
}

/// An observer that names each file as its download starts, and draws a bar until it ends.
#[cfg(feature = "hub")]
pub(crate) fn downloads() -> impl Fn(inferry::pipeline::Download<'_>) + Send + Sync {
    // A tokenizer and its model download at the same time.
    let (bars, by_file) =
        (indicatif::MultiProgress::new(), std::sync::Mutex::new(std::collections::HashMap::new()));
    move |download| {
        let Ok(mut by_file) = by_file.lock() else { return };
        let bar: &ProgressBar = by_file.entry(download.file.to_owned()).or_insert_with(|| {
            bars.suspend(|| crate::tell(format_args!("downloading {}", download.file)));
            bars.add(bar("{wide_bar} {bytes}/{total_bytes}, {eta} left"))
        });
        bar.set_length(download.total);
        bar.set_position(download.done);
        if download.total > 0 && download.done >= download.total {
            bar.finish_and_clear();
        }
    }
}

/// Explains a wait that would look like a hang.
#[cfg(feature = "hub")]
pub(crate) fn rate_limit(wait: std::time::Duration) {
    crate::tell(format_args!("waiting {} s, as the Hub asks", wait.as_secs()));
}
