//! Attention over pages against its spelled-out formula.

use inferry_kernels::attention::{PAGE, PageLayout, PagedAttention, PagedSequence};

use crate::sampling::{Random, assert_near, at_every_level};

/// One sequence, with its keys and values as token x head x feature.
struct Example {
    keys: Vec<f32>,
    values: Vec<f32>,
    span: (usize, usize),
    pages: Vec<Vec<f32>>,
    /// Head x query x key.
    bias: Option<Vec<f32>>,
}

impl Example {
    fn new(random: &mut Random, op: &PagedAttention, range: f32) -> Example {
        let (PageLayout { heads, width }, most_new) = (op.layout, [1, 3, 70][random.below(3)]);
        let past =
            [0, PAGE - 1, PAGE, random.below(600), 17 * PAGE + random.below(999)][random.below(5)];
        let end = past + 1 + random.below(most_new);
        let (keys, values) =
            (random.floats(end * heads * width, range), random.floats(end * heads * width, 1.0));
        let mut pages = vec![vec![0.0; op.layout.page_len()]; end.div_ceil(PAGE)];
        for (at, (key, value)) in keys.chunks(width).zip(values.chunks(width)).enumerate() {
            op.layout.store(&mut pages[at / heads / PAGE], at / heads, at % heads, key, value);
        }
        pages.drain(..(past + 1).saturating_sub(op.window) / PAGE);
        let bias = (random.below(3) == 0)
            .then(|| random.floats(heads * op.group_size * (end - past) * end, 3.0));
        Example { keys, values, span: (past, end), pages, bias }
    }

    fn expected(
        &self,
        op: &PagedAttention,
        position: usize,
        head: usize,
        query: &[f32],
    ) -> Vec<f64> {
        let ((past, end), width) = (self.span, op.layout.width);
        let at = |key: usize| (key * op.layout.heads + head / op.group_size) * width;
        let seen = (position + 1).saturating_sub(op.window)..=position;
        let score = |key: usize| {
            let pairs = query.iter().zip(&self.keys[at(key)..]);
            let score = pairs.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
                * f64::from(op.scale);
            let row = head * (end - past) + position - past;
            op.softcap.map(f64::from).map_or(score, |cap| (score / cap).tanh() * cap)
                + self.bias.as_ref().map_or(0.0, |bias| bias[row * end + key].into())
        };
        let scores =
            Vec::from_iter(seen.clone().map(score).chain(op.sinks.map(|sinks| sinks[head].into())));
        let max = scores.iter().fold(f64::MIN, |max, score| max.max(*score));
        let sum: f64 = scores.iter().map(|score| (score - max).exp()).sum();
        let mut out = vec![0.0; width];
        for (key, weight) in seen.zip(scores.iter().map(|score| (score - max).exp() / sum)) {
            out.iter_mut()
                .zip(&self.values[at(key)..])
                .for_each(|(out, &value)| *out += weight * f64::from(value));
        }
        out
    }
}

#[test]
fn it_matches_the_formula() {
    at_every_level(|pool| {
        for seed in 0..60 {
            let mut random = Random::new(seed);
            let layout = PageLayout {
                heads: 1 + random.below(3),
                width: [3, 16, 40, 64, 112][random.below(5)],
            };
            let group_size = [1, 2, 3, 7][random.below(4)];
            let (heads, width) = (layout.heads * group_size, layout.width);
            // Keys of zeros tie, and large ones leave all the weight to one.
            let (sinks, range) =
                (random.floats(heads, 4.0), [0.0, 1.0, 1.0, 200.0][random.below(4)]);
            let op = PagedAttention {
                layout,
                group_size,
                scale: 0.3,
                softcap: (random.below(4) == 0).then_some(2.0),
                window: [usize::MAX, usize::MAX, 1, PAGE, 100][random.below(5)],
                sinks: (random.below(4) == 0).then_some(&sinks),
            };
            let examples = Vec::from_iter(
                (0..=random.below(3)).map(|_| Example::new(&mut random, &op, range)),
            );
            let pages = Vec::from_iter(
                examples.iter().map(|it| Vec::from_iter(it.pages.iter().map(|page| &page[..]))),
            );
            let sequences =
                examples.iter().zip(&pages).map(|(Example { span, bias, .. }, pages)| {
                    let bias =
                        bias.as_deref().map(|bias| (bias, [(span.1 - span.0) * span.1, span.1]));
                    PagedSequence { pages, keys: span.1, queries: *span, bias }
                });
            let tokens = Vec::from_iter(
                examples.iter().flat_map(|it| (it.span.0..it.span.1).map(move |at| (it, at))),
            );
            let queries = random.floats(tokens.len() * heads * width, 1.0);
            let mut out = vec![f32::NAN; queries.len()];
            op.run(pool, &Vec::from_iter(sequences), &queries, &mut out);
            for (row, (query, out)) in queries.chunks(width).zip(out.chunks(width)).enumerate() {
                let (example, position) = tokens[row / heads];
                for (found, expected) in
                    out.iter().zip(example.expected(&op, position, row % heads, query))
                {
                    assert_near(*found, expected, 1e-5 * f64::from(range.max(1.0)));
                }
            }
        }
    });
}
