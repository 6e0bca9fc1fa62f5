//! A quick running hash that depends on no library, byte order or word size.

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
const SALT: u64 = 0xd1b5_4a32_d192_ed03;

#[derive(Clone, Copy, Default)]
pub struct Digest(u64);

impl Digest {
    pub fn word(&mut self, word: u64) {
        self.mix(word, 0);
    }

    fn mix(&mut self, first: u64, second: u64) {
        let product = u128::from(self.0 ^ first ^ SALT) * u128::from(second ^ ODD);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    pub fn words(&mut self, words: &[u64]) {
        words.iter().for_each(|&word| self.word(word));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        let (pairs, odd) = words.as_chunks();
        for &[first, second] in pairs {
            self.mix(u64::from_le_bytes(first), u64::from_le_bytes(second));
        }
        odd.iter().for_each(|&word| self.word(u64::from_le_bytes(word)));
        self.word(
            rest.iter()
                .fold(bytes.len() as u64, |tail, &byte| tail.rotate_left(8) ^ u64::from(byte)),
        );
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_length_and_every_byte_counts() {
        let mut inputs = Vec::new();
        for len in 0..40 {
            inputs.push(vec![0; len]);
            inputs.extend((0..len).map(|at| (0..len).map(|i| u8::from(i == at)).collect()));
        }
        let hash = |bytes: &Vec<u8>| {
            let mut digest = Digest::default();
            digest.bytes(bytes);
            digest.value()
        };
        assert_eq!(inputs.iter().map(hash).collect::<BTreeSet<_>>().len(), inputs.len());
    }
}
