//! Ops that rescale, repair, pick and join numeric features.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, Element, Tensor};

use super::args::{ints, row_count, rows_and_columns};
use crate::error::{ensure, invalid};
use crate::index::gather_runs;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Scaler(X) -> (Y) {offset: floats?, scale: floats?}", floats_like_input, scale)
        .token_wise(&["X"]);
    ops.add(r#"Normalizer(X) -> (Y) {norm: string = "MAX"}"#, floats_like_input, normalize)
        .token_wise(&["X"]);
    ops.add("Binarizer(X) -> (Y) {threshold: float = 0.0}", Site::like_input, |call| {
        let threshold = f64::from(call.attr::<f32>("threshold"));
        in_input_type(call, map(call, |_, x: f64| f64::from(x > threshold))?)
    })
    .elementwise();
    ops.add(
        "Imputer(X) -> (Y) {imputed_value_floats: floats?, imputed_value_int64s: ints?, \
         replaced_value_float: float = 0.0, replaced_value_int64: int = 0}",
        Site::like_input,
        impute,
    )
    .token_wise(&["X"]);
    ops.add("ArrayFeatureExtractor(X, Y) -> (Z)", infer_extract, extract).token_wise(&["X"]);
    ops.add(
        "FeatureVectorizer(X...) -> (Y) {inputdimensions: ints?}",
        |site| Fact::tensor(DType::F32, [row_count(site), Dim::unknown()]),
        join,
    );
}

fn floats_like_input(site: &Site) -> Fact {
    Fact::partial(DType::F32, site.shape(0).map(<[Dim]>::to_vec))
}

fn columns(call: &Call) -> Result<usize> {
    Ok(call.tensor(0)?.shape().last().copied().unwrap_or(1))
}

/// The first input in the type `T`, with `change(column, element)` for each element.
fn map<T: Element>(call: &Call, change: impl Fn(usize, T) -> T) -> Result<Tensor> {
    let mut out = call.memory().make_mut(call.tensor(0)?.cast(T::DTYPE, call.memory())?)?;
    for row in out.as_mut_slice::<T>()?.chunks_mut(columns(call)?.max(1)) {
        row.iter_mut().enumerate().for_each(|(column, x)| *x = change(column, *x));
    }
    Ok(out.finish())
}

fn in_input_type(call: &Call, result: Tensor) -> Result<Tensor> {
    Ok(result.cast(call.tensor(0)?.dtype(), call.memory())?)
}

/// The value for each column, from an attribute that has one for each or one for all.
fn by_column<'a, T: Copy>(
    call: &Call,
    name: &str,
    values: &'a [T],
) -> Result<impl Fn(usize) -> T + use<'a, T>> {
    let (given, columns) = (values.len(), columns(call)?);
    ensure!(
        given == 1 || given == columns,
        "{name:?} has {given} values, but the input has {columns} features"
    );
    Ok(move |column: usize| values[column.min(given - 1)])
}

fn scale(call: &mut Call) -> Result<Tensor> {
    let read = |name: &'static str, neutral: &'static [f32]| {
        by_column(call, name, call.attr::<Option<&[f32]>>(name).unwrap_or(neutral))
    };
    let (offset, scale) = (read("offset", &[0.0])?, read("scale", &[1.0])?);
    if call.tensor(0)?.dtype() != DType::F64 {
        return map(call, |at, x: f32| (x - offset(at)) * scale(at));
    }
    let scaled = map(call, |at, x: f64| (x - f64::from(offset(at))) * f64::from(scale(at)))?;
    Ok(scaled.cast(DType::F32, call.memory())?)
}

fn normalize(call: &mut Call) -> Result<Tensor> {
    type Norm = fn(&[f64]) -> f64;
    let norms: [(&str, Norm); 3] = [
        ("MAX", |row| row.iter().copied().fold(f64::MIN, f64::max)),
        ("L1", |row| row.iter().map(|x| x.abs()).sum()),
        ("L2", |row| row.iter().map(|x| x * x).sum::<f64>().sqrt()),
    ];
    let (norm, (_, columns)) = (call.attrs().choice("norm", &norms)?, rows_and_columns(call, 0)?);
    let mut out = call.memory().make_mut(call.tensor(0)?.cast(DType::F64, call.memory())?)?;
    for row in out.as_mut_slice::<f64>()?.chunks_mut(columns.max(1)) {
        let divisor = norm(row);
        if divisor != 0.0 {
            row.iter_mut().for_each(|x| *x /= divisor);
        }
    }
    Ok(out.finish().cast(DType::F32, call.memory())?)
}

fn impute(call: &mut Call) -> Result<Tensor> {
    let repaired = if call.tensor(0)?.dtype().is_integer() {
        let (name, gap) = ("imputed_value_int64s", call.attr::<i64>("replaced_value_int64"));
        let fill = by_column(call, name, ints(call.attrs(), name))?;
        map(call, |at, x: i64| if x == gap { fill(at) } else { x })?
    } else {
        let (name, gap) = ("imputed_value_floats", call.attr::<f32>("replaced_value_float"));
        let fill = by_column(call, name, call.attr::<Option<&[f32]>>(name).unwrap_or_default())?;
        let is_gap = |x: f64| x == f64::from(gap) || (x.is_nan() && gap.is_nan());
        map(call, |at, x: f64| if is_gap(x) { fill(at).into() } else { x })?
    };
    in_input_type(call, repaired)
}

fn infer_extract(site: &Site) -> Fact {
    let count = site.input(1).known_shape().and_then(|shape| {
        shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size)).map(Dim::of)
    });
    let count = count.unwrap_or_else(Dim::unknown);
    site.shaped(site.shape(0).and_then(<[Dim]>::split_last).map(|(_, outer)| match outer {
        [] => vec![Dim::of(1), count],
        _ => [outer, &[count]].concat(),
    }))
}

fn extract(call: &mut Call) -> Result<Tensor> {
    let (x, picks) = (call.tensor(0)?, call.indices(1)?);
    let picks = picks.as_slice::<i64>()?;
    let (&columns, outer) =
        x.shape().split_last().ok_or_else(|| invalid!("a scalar has no features to pick"))?;
    for pick in picks {
        ensure!((0..columns as i64).contains(pick), "there is no feature {pick} among {columns}");
    }
    let shape = [if outer.is_empty() { &[1] } else { outer }, &[picks.len()]].concat();
    let mut count = 0..;
    gather_runs(call.memory(), x, &shape, 1, || {
        let at = count.next().unwrap_or(0usize);
        Ok(at / picks.len() * columns + picks[at % picks.len()] as usize)
    })
}

/// Each input is cut, or padded with zeros, to its stated width.
fn join(call: &mut Call) -> Result<Tensor> {
    let (widths, count) = (ints(call.attrs(), "inputdimensions"), call.input_count());
    ensure!(widths.len() == count, "{count} inputs have {} inputdimensions", widths.len());
    let (rows, mut parts) = (rows_and_columns(call, 0)?.0, Vec::new());
    for (index, &width) in widths.iter().enumerate() {
        let (own_rows, columns) = rows_and_columns(call, index)?;
        ensure!(own_rows == rows, "input {index} has {own_rows} rows, but the first has {rows}");
        let width = u32::try_from(width).map_err(|_| invalid!("{width} is not a width"))?;
        parts.push((call.tensor(index)?.cast(DType::F32, call.memory())?, columns, width as usize));
    }
    let total: usize = parts.iter().map(|(_, _, width)| width).sum();
    let mut out = Appender::new(call.memory(), DType::F32, [rows, total])?;
    for row in 0..if total == 0 { 0 } else { rows } {
        for (part, columns, width) in &parts {
            let kept = *columns.min(width);
            out.append(part, row * columns..row * columns + kept)?;
            out.append_zeros(width - kept)?;
        }
    }
    Ok(out.finish()?)
}
