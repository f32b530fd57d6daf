//! Integers that are known only as expressions over named sizes.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Longer expressions prove nothing useful, and a hostile model could grow them without end.
const MOST_ATOMS: usize = 24;

/// A dimension, or an element of a shape: a number, a name, or a polynomial over names.
///
/// Expressions have one normal form, so `a == b` proves that two dimensions are equal in every
/// run. `a != b` proves nothing. Even an [`unknown`](Self::unknown) dimension equals its own clones.
///
/// ```
/// use inferry_ir::Dim;
///
/// let tokens = Dim::named("batch") * Dim::named("length");
/// let elements = tokens.clone() * Dim::from(384);
/// assert_eq!(elements.exact_div(&Dim::from(32)).unwrap().to_string(), "12*batch*length");
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Value(i64),
    /// Sorted by atoms, with no zero coefficient, and at least one atom.
    Sum(Arc<[Term]>),
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    /// Sorted.
    atoms: Vec<Atom>,
    coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Named {
        name: Arc<str>,
        least: i64,
    },
    /// `least` is `None` where the sign is unknown.
    Unknown {
        id: u64,
        least: Option<i64>,
    },
    Min(Dim, Dim),
    Broadcast(Dim, Dim),
    FloorDiv(Dim, i64),
}

impl Atom {
    /// A lower bound, if there is one that is not negative.
    fn least(&self) -> Option<i64> {
        match self {
            Atom::Named { least, .. } => Some(*least),
            Atom::Unknown { least, .. } => *least,
            Atom::Min(a, b) => Some(a.least()?.min(b.least()?)),
            Atom::Broadcast(a, b) => Some(a.least().min(b.least()).unwrap_or(0).max(0)),
            Atom::FloorDiv(a, divisor) => Some(a.least()?.div_euclid(*divisor)),
        }
        .filter(|least| *least >= 0)
    }

    fn weight(&self) -> usize {
        1 + match self {
            Atom::Named { .. } | Atom::Unknown { .. } => 0,
            Atom::Min(a, b) | Atom::Broadcast(a, b) => a.weight() + b.weight(),
            Atom::FloorDiv(a, _) => a.weight(),
        }
    }
}

impl Dim {
    /// A size that is known by name.
    pub fn named(name: &str) -> Dim {
        Dim::named_at_least(name, 0)
    }

    /// A size that is known by name, and taken to be at least `least`.
    pub fn named_at_least(name: &str, least: u32) -> Dim {
        Atom::Named { name: name.into(), least: least.into() }.into()
    }

    /// A size of which nothing is known. Each call gives a different one.
    pub fn unknown() -> Dim {
        Dim::fresh(Some(0))
    }

    /// A size of which only a lower bound is known.
    pub fn unknown_at_least(least: u32) -> Dim {
        Dim::fresh(Some(least.into()))
    }

    /// An integer of either sign of which nothing is known.
    pub fn unknown_integer() -> Dim {
        Dim::fresh(None)
    }

    fn fresh(least: Option<i64>) -> Dim {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Atom::Unknown { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), least }.into()
    }

    /// A known size.
    pub fn of(size: usize) -> Dim {
        i64::try_from(size).map_or_else(|_| Dim::unknown(), Dim::from)
    }

    /// The number, if it is known.
    pub fn value(&self) -> Option<i64> {
        match self.0 {
            Repr::Value(value) => Some(value),
            Repr::Sum(_) => None,
        }
    }

    /// The number, if it is known and not negative.
    pub fn size(&self) -> Option<usize> {
        self.value()?.try_into().ok()
    }

    /// The name, if this is nothing but a name.
    pub fn name(&self) -> Option<&str> {
        match self.atom()? {
            Atom::Named { name, .. } => Some(name),
            _ => None,
        }
    }

    /// Whether this is a number, or is computed from numbers and from dimensions that are `known`.
    pub fn follows_from(&self, known: &dyn Fn(&Dim) -> bool) -> bool {
        let Repr::Sum(terms) = &self.0 else { return true };
        let follows = |atom: &Atom| match atom {
            _ if known(&atom.clone().into()) => true,
            Atom::Named { .. } | Atom::Unknown { .. } => false,
            Atom::Min(a, b) | Atom::Broadcast(a, b) => {
                a.follows_from(known) && b.follows_from(known)
            }
            Atom::FloorDiv(a, _) => a.follows_from(known),
        };
        known(self) || terms.iter().flat_map(|term| &term.atoms).all(follows)
    }

    /// A number that this is never less than.
    pub fn least(&self) -> Option<i64> {
        let Repr::Sum(terms) = &self.0 else { return self.value() };
        terms.iter().try_fold(0i64, |sum, term| {
            if term.coefficient < 0 && !term.atoms.is_empty() {
                return None;
            }
            let mut factors = term.atoms.iter().map(Atom::least);
            sum.checked_add(
                factors.try_fold(term.coefficient, |product, least| product.checked_mul(least?))?,
            )
        })
    }

    /// Whether this is at least `other` in every run.
    pub fn is_at_least(&self, other: impl Into<Dim>) -> bool {
        (self.clone() - other.into()).least().is_some_and(|least| least >= 0)
    }

    /// The quotient, if the division leaves no remainder in any run where `divisor` is not 0.
    pub fn exact_div(&self, divisor: &Dim) -> Option<Dim> {
        if self == divisor && divisor.value() != Some(0) {
            return Some(Dim::from(1));
        }
        let [divisor] = &divisor.terms()[..] else { return None };
        let mut terms = self.terms();
        for term in &mut terms {
            if term.coefficient.checked_rem(divisor.coefficient)? != 0 {
                return None;
            }
            term.coefficient /= divisor.coefficient;
            for atom in &divisor.atoms {
                term.atoms.remove(term.atoms.iter().position(|own| own == atom)?);
            }
        }
        Some(Dim::from_terms(terms))
    }

    /// The quotient, rounded down. It is unknown unless `divisor` is positive.
    pub fn floor_div(&self, divisor: i64) -> Dim {
        match self.value() {
            _ if divisor <= 0 => Dim::unknown_integer(),
            Some(value) => value.div_euclid(divisor).into(),
            None => self
                .exact_div(&divisor.into())
                .unwrap_or_else(|| Atom::FloorDiv(self.clone(), divisor).into()),
        }
    }

    /// The smaller of the two.
    pub fn minimum(&self, other: &Dim) -> Dim {
        if self.is_at_least(other.clone()) || self.value() == Some(i64::MAX) {
            other.clone()
        } else if other.is_at_least(self.clone()) || other.value() == Some(i64::MAX) {
            self.clone()
        } else {
            Atom::Min(self.min(other).clone(), self.max(other).clone()).into()
        }
    }

    /// The size that two dimensions broadcast to in any run that succeeds; `None` if none can.
    pub fn broadcast(&self, other: &Dim) -> Option<Dim> {
        match (self.value(), other.value()) {
            (Some(1), _) => Some(other.clone()),
            (_, Some(1)) => Some(self.clone()),
            (Some(a), Some(b)) if a != b => None,
            (Some(_), _) => Some(self.clone()),
            (_, Some(_)) => Some(other.clone()),
            _ if self.absorbs(other) => Some(self.clone()),
            _ if other.absorbs(self) => Some(other.clone()),
            _ => Some(Atom::Broadcast(self.min(other).clone(), self.max(other).clone()).into()),
        }
    }

    /// Whether broadcasting with `other` leaves this dimension as it is.
    fn absorbs(&self, other: &Dim) -> bool {
        // A table sliced to a length is 1 long only if the length is, or if the table is.
        let is_clamped_self = |a: &Dim, b: &Dim| a == self && b.is_at_least(1);
        self == other
            || matches!(self.atom(), Some(Atom::Broadcast(a, b)) if a.absorbs(other) || b.absorbs(other))
            || matches!(other.atom(), Some(Atom::Min(a, b)) if is_clamped_self(a, b) || is_clamped_self(b, a))
    }

    fn atom(&self) -> Option<&Atom> {
        let Repr::Sum(terms) = &self.0 else { return None };
        match &terms[..] {
            [Term { atoms, coefficient: 1 }] if atoms.len() == 1 => atoms.first(),
            _ => None,
        }
    }

    fn weight(&self) -> usize {
        let Repr::Sum(terms) = &self.0 else { return 0 };
        terms.iter().flat_map(|term| &term.atoms).map(Atom::weight).sum()
    }

    fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Repr::Value(value) => vec![Term { atoms: Vec::new(), coefficient: *value }],
            Repr::Sum(terms) => terms.to_vec(),
        }
    }

    fn from_terms(mut terms: Vec<Term>) -> Dim {
        terms.sort();
        let mut sum: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match sum.last_mut().filter(|last| last.atoms == term.atoms) {
                Some(last) => match last.coefficient.checked_add(term.coefficient) {
                    Some(coefficient) => last.coefficient = coefficient,
                    None => return Dim::unknown_integer(),
                },
                None => sum.push(term),
            }
        }
        sum.retain(|term| term.coefficient != 0);
        let dim = match &sum[..] {
            [] => Dim::from(0),
            [only] if only.atoms.is_empty() => Dim::from(only.coefficient),
            _ => Dim(Repr::Sum(sum.into())),
        };
        if dim.weight() <= MOST_ATOMS {
            dim
        } else {
            Dim::fresh(dim.least().filter(|least| *least >= 0))
        }
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Dim {
        Dim(Repr::Value(value))
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Dim {
        Dim::from_terms(vec![Term { atoms: vec![atom], coefficient: 1 }])
    }
}

impl Add for Dim {
    type Output = Dim;

    fn add(self, other: Dim) -> Dim {
        Dim::from_terms([self.terms(), other.terms()].concat())
    }
}

impl Mul for Dim {
    type Output = Dim;

    fn mul(self, other: Dim) -> Dim {
        let mut products = Vec::new();
        for a in self.terms() {
            for mut b in other.terms() {
                let Some(coefficient) = a.coefficient.checked_mul(b.coefficient) else {
                    return Dim::unknown_integer();
                };
                b.atoms.extend_from_slice(&a.atoms);
                b.atoms.sort();
                products.push(Term { atoms: b.atoms, coefficient });
            }
        }
        Dim::from_terms(products)
    }
}

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * Dim::from(-1)
    }
}

impl Sub for Dim {
    type Output = Dim;

    fn sub(self, other: Dim) -> Dim {
        self + -other
    }
}

impl<'a> std::iter::Product<&'a Dim> for Dim {
    fn product<I: Iterator<Item = &'a Dim>>(dims: I) -> Dim {
        dims.cloned().fold(Dim::from(1), Dim::mul)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms = self.terms();
        // The constant sorts first, and reads better last.
        terms.sort_by_key(|term| term.atoms.is_empty());
        for (index, Term { atoms, coefficient }) in terms.iter().enumerate() {
            match (index, *coefficient < 0) {
                (0, false) => {}
                (0, true) => f.write_str("-")?,
                (_, negative) => f.write_str(if negative { " - " } else { " + " })?,
            }
            let magnitude = coefficient.unsigned_abs();
            let number = (magnitude != 1 || atoms.is_empty()).then(|| magnitude.to_string());
            let factors: Vec<String> =
                number.into_iter().chain(atoms.iter().map(Atom::to_string)).collect();
            f.write_str(&factors.join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Atom::Named { name, .. } => f.write_str(name),
            Atom::Unknown { .. } => f.write_str("?"),
            Atom::Min(a, b) => write!(f, "min({a}, {b})"),
            Atom::Broadcast(a, b) => write!(f, "broadcast({a}, {b})"),
            Atom::FloorDiv(a, divisor) => write!(f, "floor(({a})/{divisor})"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
