//! Reads an Einsum equation, and gives every axis a label.

use crate::Result;
use crate::error::{ensure, invalid};

/// What an axis is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Letter(char),
    /// An axis under the ellipsis, counted from the last.
    Dotted(usize),
}

/// The subscripts of one tensor.
struct Term {
    letters: Vec<char>,
    /// How many letters come before the ellipsis, if there is one.
    ellipsis: Option<usize>,
}

impl Term {
    fn parse(text: &str) -> Result<Term> {
        let letters: Vec<char> = text.replacen("...", "", 1).chars().collect();
        ensure!(
            letters.iter().all(char::is_ascii_alphabetic),
            "the term {text:?} may hold only letters and one ellipsis"
        );
        Ok(Term { letters, ellipsis: text.find("...") })
    }

    fn labels(&self, dotted: usize) -> Vec<Label> {
        let mut labels: Vec<Label> = self.letters.iter().copied().map(Label::Letter).collect();
        if let Some(at) = self.ellipsis {
            labels.splice(at..at, (0..dotted).rev().map(Label::Dotted));
        }
        labels
    }
}

/// A parsed equation.
pub(super) struct Equation {
    inputs: Vec<Term>,
    output: Term,
}

impl Equation {
    pub(super) fn parse(text: &str) -> Result<Equation> {
        let text = text.replace(' ', "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
        let inputs = left.split(',').map(Term::parse).collect::<Result<_>>()?;
        let output = match right {
            Some(right) => Term::parse(right)?,
            None => {
                let once = |letter: &char| left.matches(*letter).count() == 1;
                let letters = ('A'..='Z').chain('a'..='z').filter(once).collect();
                Term { letters, ellipsis: Some(0) }
            }
        };
        for (position, letter) in output.letters.iter().enumerate() {
            ensure!(
                left.contains(*letter) && !output.letters[..position].contains(letter),
                "the output of {text:?} names {letter:?} twice, or no input has it"
            );
        }
        Ok(Equation { inputs, output })
    }

    /// The labels of inputs of these ranks, and of the output.
    pub(super) fn labels(&self, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
        let terms = self.inputs.len();
        ensure!(terms == ranks.len(), "the equation has {terms} terms for {} inputs", ranks.len());
        let (mut inputs, mut most_dotted) = (Vec::new(), 0);
        for (index, (term, &rank)) in self.inputs.iter().zip(ranks).enumerate() {
            let named = term.letters.len();
            let dotted = rank.checked_sub(named).filter(|n| *n == 0 || term.ellipsis.is_some());
            let dotted = dotted.ok_or_else(|| {
                invalid!("input {index} has rank {rank}, but its term names {named} axes")
            })?;
            most_dotted = most_dotted.max(dotted);
            inputs.push(term.labels(dotted));
        }
        ensure!(
            most_dotted == 0 || self.output.ellipsis.is_some(),
            "the inputs have {most_dotted} axes under an ellipsis, so the output needs one too"
        );
        Ok((inputs, self.output.labels(most_dotted)))
    }
}
