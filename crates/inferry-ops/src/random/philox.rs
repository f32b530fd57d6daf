//! Philox 4x32-10, the counter-based generator of Salmon and others (2011). It is not fit for secrets.

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Each counter gives a block of four numbers, whatever came before it.
#[derive(Clone, Copy)]
pub(super) struct Philox {
    pub(super) key: u64,
    pub(super) counter: u128,
}

impl Philox {
    /// The generator that TensorFlow's stateless ops make of a seed, by scrambling it.
    pub(super) fn of_seed([low, high]: [u64; 2]) -> Philox {
        let counter = u128::from(high) << 64 | u128::from(low);
        let [a, b, c, d] = Philox { key: 0x0246_1e29_3ec8_f720, counter }.block().map(u64::from);
        Philox { key: b << 32 | a, counter: u128::from(d << 32 | c) << 64 }
    }

    pub(super) fn skip(self, blocks: u64) -> Philox {
        Philox { counter: self.counter.wrapping_add(blocks.into()), ..self }
    }

    /// The numbers of all blocks from here on.
    pub(super) fn words(self) -> impl Iterator<Item = u32> {
        (0..).flat_map(move |block| self.skip(block).block())
    }

    fn block(self) -> [u32; 4] {
        let mut words = [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32);
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..10 {
            let [first, second] = [0, 1].map(|at| MULTIPLIERS[at] * u64::from(words[2 * at]));
            words = [
                (second >> 32) as u32 ^ words[1] ^ key[0],
                second as u32,
                (first >> 32) as u32 ^ words[3] ^ key[1],
                first as u32,
            ];
            key = [0, 1].map(|at| key[at].wrapping_add(KEY_STEPS[at]));
        }
        words
    }
}
