//! The fields of a FlatBuffers root table. Each method gives `None` if the bytes are damaged.

/// Little-endian numbers of 32 bits, at any alignment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Words<'a>(&'a [[u8; 4]]);

impl Words<'_> {
    #[inline]
    pub(super) fn get(self, index: usize) -> Option<u32> {
        self.0.get(index).copied().map(u32::from_le_bytes)
    }

    pub(super) fn len(self) -> usize {
        self.0.len()
    }
}

pub(super) struct Table<'a> {
    /// The bytes from the table's start on.
    fields: &'a [u8],
    /// Where each field lies in those, or 0 if it has its default.
    places: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    pub(super) fn root(bytes: &'a [u8]) -> Option<Table<'a>> {
        let start = word(bytes)? as usize;
        let fields = bytes.get(start..)?;
        let back = word(fields)?.cast_signed() as isize;
        let index = bytes.get(start.checked_add_signed(back.checked_neg()?)?..)?;
        let len = u16::from_le_bytes(*index.first_chunk()?);
        // The index opens with its own length and the table's.
        Some(Table { fields, places: index.get(4..len.into())?.as_chunks().0 })
    }

    /// The bytes from a field on, or zeros for one that is left out.
    fn field(&self, number: usize) -> Option<&'a [u8]> {
        match self.places.get(number).copied().map(u16::from_le_bytes) {
            None | Some(0) => Some(&[0; 4]),
            Some(place) => self.fields.get(place.into()..),
        }
    }

    pub(super) fn number(&self, field: usize) -> Option<u32> {
        word(self.field(field)?)
    }

    pub(super) fn flag(&self, field: usize) -> Option<bool> {
        Some(*self.field(field)?.first()? != 0)
    }

    /// A string, or a vector whose items have `size` bytes.
    pub(super) fn bytes(&self, field: usize, size: usize) -> Option<&'a [u8]> {
        let field = self.field(field)?;
        let (len, items) = field.get(word(field)? as usize..)?.split_first_chunk()?;
        items.get(..(u32::from_le_bytes(*len) as usize).checked_mul(size)?)
    }

    /// A vector whose items have `width` numbers.
    pub(super) fn words(&self, field: usize, width: usize) -> Option<Words<'a>> {
        Some(Words(self.bytes(field, 4 * width)?.as_chunks().0))
    }
}

fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}
