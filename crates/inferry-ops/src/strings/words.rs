//! StringNormalizer, StringSplit and Tokenizer.

use foldhash::HashSet;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, Strings, Tensor, ToSize};
use inferry_text::{Case, Rows, Split, Tokenizer};

use super::args::{each_gives, strings};
use crate::error::{ensure, invalid, of_text, unsupported};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site};

/// Languages whose locales pair I with a dotless i. Case follows Unicode's default rules in the others.
const TURKIC: [&str; 5] = ["az", "crh", "ku", "tr", "tt"];

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        r#"StringNormalizer(X) -> (Y) {case_change_action: string = "NONE",
           is_case_sensitive: int = 0, stopwords: strings?, locale: string = ""}"#,
        Normalizer::new,
    );
    ops.add(
        r#"StringSplit(X) -> (Y, Z) {delimiter: string = "", maxsplit: int = -1}"#,
        |site| [infer_padded(site), each_gives(DType::I64)(site)],
        split,
    );
    ops.add_prepared(
        "Tokenizer(X) -> (Y) {mark: int, mincharnum: int, pad_value: string, \
         separators: strings?, tokenexp: string?}",
        Tokenize::new,
    );
}

struct Normalizer {
    change: Option<Case>,
    ignore_case: bool,
    stopwords: HashSet<Vec<u8>>,
}

impl Normalizer {
    fn new(attrs: Attributes) -> Result<Normalizer> {
        let changes = [("NONE", None), ("LOWER", Some(Case::Lower)), ("UPPER", Some(Case::Upper))];
        let given = attrs.get::<Option<&[Vec<u8>]>>("stopwords").unwrap_or_default();
        let ignore_case = !given.is_empty() && !attrs.get::<bool>("is_case_sensitive");
        let words: Strings = given.iter().collect();
        let words = if ignore_case { Case::Lower.apply(&words) } else { words };
        let change = attrs.choice("case_change_action", &changes)?;
        let locale = String::from_utf8_lossy(attrs.get("locale"));
        let language = locale.split(['_', '-', '.']).next().unwrap_or_default();
        if (ignore_case || change.is_some()) && TURKIC.contains(&&*language.to_lowercase()) {
            return Err(unsupported!(
                "locale {locale:?} has its own rules for the case of I; only Unicode's default ones are known"
            ));
        }
        Ok(Normalizer { change, ignore_case, stopwords: words.iter().map(Vec::from).collect() })
    }
}

impl Op for Normalizer {
    fn infer(&self, site: &Site) -> Facts {
        let outer = site.shape(0).and_then(<[Dim]>::split_last).map(|(_, outer)| outer);
        Fact::partial(DType::String, outer.map(|outer| [outer, &[Dim::unknown()]].concat())).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (words, shape) = (strings(call)?, call.tensor(0)?.shape());
        ensure!(matches!(shape, [_] | [1, _]), "expected shape [C] or [1, C], found {shape:?}");
        let lowered = self.ignore_case.then(|| Case::Lower.apply(words));
        let keyed = words.iter().zip(lowered.as_ref().unwrap_or(words).iter());
        let mut kept: Strings =
            keyed.filter(|(_, key)| !self.stopwords.contains(*key)).map(|(word, _)| word).collect();
        if let Some(case) = self.change {
            kept = case.apply(&kept);
        }
        if kept.is_empty() {
            kept.push("");
        }
        let shape = [&shape[..shape.len() - 1], &[kept.len()]].concat();
        Ok(Tensor::from(kept).reshape(shape)?.into())
    }
}

fn infer_padded(site: &Site) -> Fact {
    Fact::partial(DType::String, site.shape(0).map(|dims| [dims, &[Dim::unknown()]].concat()))
}

/// The first input's shape with one more axis, along which each row is padded to the longest.
fn padded(call: &Call, Rows { values, splits }: Rows, pad: &[u8]) -> Result<Tensor> {
    let longest = splits.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0);
    let shape = [call.tensor(0)?.shape(), &[longest]].concat();
    let (values, pad) = (Tensor::from(values), Tensor::scalar_string(pad));
    let mut out = Appender::new(call.memory(), DType::String, shape)?;
    for row in splits.windows(2) {
        out.append(&values, row[0]..row[1])?;
        out.append_repeated(&pad, 0..1, longest - (row[1] - row[0]))?;
    }
    Ok(out.finish()?)
}

fn split(call: &mut Call) -> Result<[Tensor; 2]> {
    let most_cuts = call.attr::<i64>("maxsplit").try_into().ok();
    let split = match call.attr::<&[u8]>("delimiter") {
        [] => Split::Words { most_cuts },
        separator => Split::Separator { separator, most_cuts },
    };
    let rows = split.apply(strings(call)?, call.memory()).map_err(of_text)?;
    let counts = rows.splits.windows(2).map(|row| (row[1] - row[0]) as i64).collect();
    Ok([padded(call, rows, b"")?, Tensor::from_vec::<i64>(call.tensor(0)?.shape(), counts)?])
}

struct Tokenize(Tokenizer);

impl Tokenize {
    fn new(attrs: Attributes) -> Result<Tokenize> {
        let separators = attrs.get::<Option<&[Vec<u8>]>>("separators").unwrap_or_default();
        let tokenizer = match (separators, attrs.get::<Option<&[u8]>>("tokenexp")) {
            ([], Some(pattern @ [_, ..])) => Tokenizer::matching(pattern).map_err(of_text)?,
            ([only], None | Some([])) if only.is_empty() => {
                Tokenizer::matching("(?s).").map_err(of_text)?
            }
            ([_, ..], None | Some([])) => Tokenizer::between(separators).map_err(of_text)?,
            _ => return Err(invalid!("exactly one of \"separators\" and \"tokenexp\" is needed")),
        };
        let shortest: i64 = attrs.get("mincharnum");
        ensure!(shortest > 0, "\"mincharnum\" must be at least 1, found {shortest}");
        Ok(Tokenize(tokenizer.shortest(shortest.to_size()).marked(attrs.get("mark"))))
    }
}

impl Op for Tokenize {
    fn infer(&self, site: &Site) -> Facts {
        infer_padded(site).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let rows = self.0.apply(strings(call)?, call.memory()).map_err(of_text)?;
        Ok(padded(call, rows, call.attr("pad_value"))?.into())
    }
}
