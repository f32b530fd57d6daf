//! The text ops and the padding batchifier.

use std::num::NonZeroU64;

use inferry::batch::{Batchifier, Pad, PaddingStackBatchifier};
use inferry::text::{Hash, NGrams, Rows, Split, Strings};
use inferry::{DType, Memory};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arrays::{to_array, to_tensor};
use crate::calls::without_panic;
use crate::errors::bad_input;
use crate::texts;

/// Texts that are cut or joined at other texts stay UTF-8, so nothing is replaced.
fn lists(rows: &Rows) -> Vec<Vec<String>> {
    let row =
        |index| rows.row(index).map(|token| String::from_utf8_lossy(token).into_owned()).collect();
    (0..rows.splits.len() - 1).map(row).collect()
}

#[pyfunction]
pub(crate) fn split(
    texts: &Bound<'_, PyAny>,
    separator: Option<&str>,
) -> PyResult<Vec<Vec<String>>> {
    let (py, texts) = (texts.py(), Strings::from_iter(texts::read(texts)?));
    let split = match separator {
        None => Split::Whitespace { most_cuts: None },
        Some("") => Split::Characters,
        Some(separator) => Split::Separator { separator: separator.as_bytes(), most_cuts: None },
    };
    py.detach(|| {
        without_panic(|| Ok(lists(&split.apply(&texts, &Memory::global()).map_err(bad_input)?)))
    })
}

#[pyfunction]
pub(crate) fn ngrams(
    py: Python<'_>,
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
    separator: &str,
    pad: Option<(String, String)>,
) -> PyResult<Vec<Vec<String>>> {
    let ngrams = pad
        .into_iter()
        .fold(NGrams::new(widths).separator(separator), |it, (left, right)| it.pad(left, right));
    let mut splits = vec![0];
    rows.iter().for_each(|row| splits.push(splits[splits.len() - 1] + row.len()));
    let tokens = Strings::from_iter(rows.iter().flatten());
    py.detach(|| {
        without_panic(|| {
            Ok(lists(&ngrams.apply(&tokens, &splits, &Memory::global()).map_err(bad_input)?))
        })
    })
}

#[pyfunction]
pub(crate) fn hash_bucket<'py>(
    texts: &Bound<'py, PyAny>,
    buckets: i64,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (py, texts) = (texts.py(), texts::read(texts)?);
    let buckets = u64::try_from(buckets).ok().and_then(NonZeroU64::new);
    let buckets = buckets.ok_or_else(|| bad_input("buckets must be at least 1"))?;
    let bucket = |text: &String| Hash::Fingerprint.bucket(text.as_bytes(), buckets) as i64;
    Ok(py.detach(|| Vec::from_iter(texts.iter().map(bucket))).into_pyarray(py))
}

#[pyfunction]
pub(crate) fn pad<'py>(
    samples: Vec<Bound<'py, PyAny>>,
    value: &Bound<'py, PyAny>,
    multiple: usize,
    size: Option<usize>,
    left: bool,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, memory) = (value.py(), Memory::global());
    let samples = samples.iter().map(|sample| Ok(vec![to_tensor(sample, None, &memory)?]));
    let samples = samples.collect::<PyResult<Vec<_>>>()?;
    let dtype = samples.first().map(|sample| sample[0].dtype());
    let pad = Pad::array(0).with_tensor(to_tensor(value, dtype, &memory)?).with_mask(DType::I64);
    let pad = size.into_iter().fold(pad.to_multiple_of(multiple), Pad::to_size);
    let builder = PaddingStackBatchifier::builder().memory(memory.clone()).pad(if left {
        pad.on_left()
    } else {
        pad
    });
    let batch = py.detach(|| {
        without_panic(|| builder.build().and_then(|it| it.batchify(&samples)).map_err(bad_input))
    })?;
    batch.into_iter().map(|tensor| to_array(py, tensor, &memory)).collect()
}
