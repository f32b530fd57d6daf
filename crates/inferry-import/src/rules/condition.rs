//! The `when` conditions of declarations and steps.

use inferry_proto::nd4j::Condition;

use super::convert::{equals, show};
use super::source::Arguments;

/// Whether all the conditions hold for a node.
pub(super) fn hold(conditions: &[Condition], arguments: &Arguments) -> bool {
    conditions.iter().all(|condition| {
        let value = arguments.attr(&condition.attr);
        let is_among = |literals: &[String]| {
            value.is_some_and(|value| literals.iter().any(|literal| equals(value, literal)))
        };
        (condition.one_of.is_empty() || is_among(&condition.one_of))
            && !is_among(&condition.none_of)
            && condition.present.iter().all(|name| arguments.has(name))
            && !condition.absent.iter().any(|name| arguments.has(name))
    })
}

/// What a node has in the places that a condition tests, and what the condition accepts.
pub(super) fn explain(condition: &Condition, arguments: &Arguments) -> String {
    let mut parts = Vec::new();
    let found = arguments.attr(&condition.attr).map_or("absent".into(), show);
    for (verb, literals) in [("be", &condition.one_of), ("not be", &condition.none_of)] {
        if !literals.is_empty() {
            let (name, literals) = (&condition.attr, literals.join(" or "));
            parts.push(format!("{name:?} is {found} and should {verb} {literals}"));
        }
    }
    parts.extend(condition.present.iter().map(|name| format!("{name:?} should be given")));
    parts.extend(condition.absent.iter().map(|name| format!("{name:?} should be left out")));
    parts.join(", ")
}

/// Whether no node can meet both lists of conditions, as far as their text shows.
pub(super) fn exclude_each_other(first: &[Condition], second: &[Condition]) -> bool {
    let rules_out = |a: &Condition, b: &Condition| {
        let b_refuses = |literal: &String| {
            b.none_of.contains(literal) || !(b.one_of.is_empty() || b.one_of.contains(literal))
        };
        (a.attr == b.attr && !a.one_of.is_empty() && a.one_of.iter().all(b_refuses))
            || a.present.iter().any(|name| b.absent.contains(name))
    };
    first.iter().any(|a| second.iter().any(|b| rules_out(a, b) || rules_out(b, a)))
}
