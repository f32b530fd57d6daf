//! Damages inputs. Most damage to a protobuf's bytes stops at its decoder, so this also changes
//! single fields, and mends the lengths around them.

use prost::encoding::{decode_varint, encode_varint};

/// Sizes, axes and indices at which arithmetic tends to go wrong.
const EDGES: [i64; 12] =
    [0, 0, 1, -1, -2, 1 << 16, 1 << 31, -(1 << 31), 1 << 32, 1 << 62, i64::MAX, i64::MIN];

const ODD_FLOATS: [f32; 8] = [0.0, -1.0, 0.5, 1e-40, 1e10, f32::MAX, f32::NEG_INFINITY, f32::NAN];

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// A seeded source of damage.
pub struct Mutator(pub u64);

#[derive(Clone)]
struct Field {
    key: u64,
    /// Without its length, if it has one.
    payload: Vec<u8>,
}

impl Mutator {
    /// Changes, inserts or cuts at one byte.
    pub fn damage_bytes(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len().max(1));
        match (self.below(8), bytes.get_mut(at)) {
            (0, _) | (_, None) => bytes.truncate(at),
            (1, _) => bytes.insert(at, self.below(256) as u8),
            (2..5, Some(byte)) => *byte ^= 1 << self.below(8),
            (_, Some(byte)) => *byte = self.pick(&[0, 1, 2, 0x7f, 0xff]),
        }
    }

    /// Changes, drops or repeats one field at any depth. Gives `None` if `message` is no protobuf.
    pub fn damage_field(&mut self, message: &[u8]) -> Option<Vec<u8>> {
        let mut fields = parse(message).filter(|fields| !fields.is_empty())?;
        // Of two fields the longer is taken, as it has more inside.
        let pair = [(); 2].map(|()| self.below(fields.len()));
        let at =
            pair.into_iter().take(1 + self.below(2)).max_by_key(|&at| fields[at].payload.len())?;
        match self.below(32) {
            0 => drop(fields.remove(at)),
            1 => fields.insert(at, fields[at].clone()),
            2 => fields.swap(pair[0], pair[1]),
            3 => fields[at].payload = fields[pair[0]].payload.clone(),
            _ => self.damage_payload(&mut fields[at]),
        }
        Some(fields.iter().flat_map(Field::encode).collect())
    }

    fn damage_payload(&mut self, Field { key, payload }: &mut Field) {
        let is_text = payload.iter().all(u8::is_ascii_graphic);
        match *key & 7 {
            VARINT => *payload = varint(self.integer() as u64),
            DELIMITED if !is_text && let Some(inner) = self.damage_field(payload) => {
                *payload = inner
            }
            DELIMITED if is_text => self.damage_bytes(payload),
            DELIMITED if self.below(3) == 0 => self.replace_packed_integer(payload),
            _ => self.replace_element(payload),
        }
    }

    fn replace_packed_integer(&mut self, payload: &mut Vec<u8>) {
        let mut numbers: Vec<_> = payload.split_inclusive(|&byte| byte < 0x80).collect();
        let (at, number) = (self.below(numbers.len()), varint(self.integer() as u64));
        numbers[at] = &number;
        *payload = numbers.concat();
    }

    fn replace_element(&mut self, payload: &mut [u8]) {
        let element = match self.below(3) {
            0 => self.integer().to_le_bytes().to_vec(),
            1 => (self.integer().clamp(i32::MIN.into(), i32::MAX.into()) as i32)
                .to_le_bytes()
                .to_vec(),
            _ => self.pick(&ODD_FLOATS).to_le_bytes().to_vec(),
        };
        let at = self.below(payload.len().div_ceil(element.len()).max(1)) * element.len();
        payload[at..].iter_mut().zip(element).for_each(|(old, new)| *old = new);
    }

    fn integer(&mut self) -> i64 {
        if self.below(2) == 0 { self.pick(&EDGES) } else { self.below(24) as i64 - 4 }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

impl Field {
    fn encode(&self) -> Vec<u8> {
        let len = (self.key & 7 == DELIMITED).then(|| varint(self.payload.len() as u64));
        [varint(self.key), len.unwrap_or_default(), self.payload.clone()].concat()
    }
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok().filter(|key| key >> 3 > 0)?;
        let len = match key & 7 {
            VARINT => bytes.iter().position(|&byte| byte < 0x80)? + 1,
            1 => 8,
            DELIMITED => decode_varint(&mut bytes).ok()? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push(Field { key, payload: bytes.split_off(..len)?.to_vec() });
    }
    Some(fields)
}

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(value, &mut bytes);
    bytes
}
