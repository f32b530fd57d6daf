//! Numbering distinct strings.

use std::fmt;
use std::hash::BuildHasher;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::Strings;

/// Distinct strings, numbered from 0 in the order of their first insertion.
///
/// ```
/// let vocabulary: inferry_text::Vocabulary = ["the", "cat", "the"].into_iter().collect();
/// assert_eq!(vocabulary.id("cat"), Some(1));
/// assert_eq!(vocabulary.id("dog"), None);
/// assert_eq!(&vocabulary.words()[0], b"the");
/// ```
#[derive(Clone, Default)]
pub struct Vocabulary {
    words: Strings,
    ids: HashTable<usize>,
    hasher: DefaultHashBuilder,
    longest: usize,
}

impl Vocabulary {
    /// An empty vocabulary.
    pub fn new() -> Vocabulary {
        Vocabulary::default()
    }

    /// The word's number. A new word gets the next one.
    pub fn insert(&mut self, word: impl AsRef<[u8]>) -> usize {
        let (word, Vocabulary { words, ids, hasher, longest }) = (word.as_ref(), self);
        let rehash = |id: &usize| hasher.hash_one(&words[*id]);
        match ids.entry(hasher.hash_one(word), |id| words[*id] == *word, rehash) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                words.push(word);
                *longest = word.len().max(*longest);
                *entry.insert(words.len() - 1).get()
            }
        }
    }

    /// The word's number, if it has one.
    #[inline]
    pub fn id(&self, word: impl AsRef<[u8]>) -> Option<usize> {
        let word = word.as_ref();
        self.ids.find(self.hasher.hash_one(word), |id| self.words[*id] == *word).copied()
    }

    /// The words, each at its number.
    pub fn words(&self) -> &Strings {
        &self.words
    }

    /// The bytes of the longest word.
    pub(crate) fn longest(&self) -> usize {
        self.longest
    }

    /// The number of words.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The bytes that the words and their index take.
    pub fn size_in_bytes(&self) -> usize {
        self.words.size_in_bytes() + self.ids.allocation_size()
    }
}

impl<S: AsRef<[u8]>> FromIterator<S> for Vocabulary {
    fn from_iter<I: IntoIterator<Item = S>>(words: I) -> Vocabulary {
        let mut vocabulary = Vocabulary::new();
        for word in words {
            vocabulary.insert(word);
        }
        vocabulary
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words.fmt(f)
    }
}
