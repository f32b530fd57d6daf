//! Ends a text before the first stop string, and holds back what could become one.

pub(crate) struct Stopper {
    strings: Vec<String>,
    held: String,
}

impl Stopper {
    pub(crate) fn new(strings: Vec<String>) -> Stopper {
        Stopper { strings, held: String::new() }
    }

    /// Takes more text. Gives what is now sure to come before any stop string, and whether one came.
    pub(crate) fn push(&mut self, text: &str) -> (String, bool) {
        self.held.push_str(text);
        if let Some(at) = self.strings.iter().filter_map(|stop| self.held.find(stop)).min() {
            self.held.truncate(at);
            return (self.rest(), true);
        }
        let could_start =
            |at: &usize| self.strings.iter().any(|stop| stop.starts_with(&self.held[*at..]));
        let sure = self.held.char_indices().map(|(at, _)| at).find(could_start);
        (self.held.drain(..sure.unwrap_or(self.held.len())).collect(), false)
    }

    /// What was held back, for when no more text follows.
    pub(crate) fn rest(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::Stopper;

    #[test]
    fn a_stop_string_may_span_pieces() {
        let mut stopper = Stopper::new(vec!["é!".into(), "aab".into()]);
        let given = ["xé", "a", "aa", "bc"].map(|piece| stopper.push(piece));
        let expected = [("x", false), ("é", false), ("a", false), ("", true)];
        assert_eq!(given, expected.map(|(text, stops)| (text.to_owned(), stops)));
    }
}
