//! Encodes the blocks of a datatype as two columns, each as narrow as its numbers allow. A rank may make a datatype for each message, and
//! encoding its numbers one by one would take longer than the library does.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::datatype::Block;

struct Bytes(Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

fn column(numbers: impl Iterator<Item = i64> + Clone) -> (u8, Bytes) {
    fn pack<const WIDTH: usize>(numbers: impl Iterator<Item = i64>) -> (u8, Bytes) {
        let cut = |number: i64| std::array::from_fn::<u8, WIDTH, _>(|at| number.to_le_bytes()[at]);
        (WIDTH as u8, Bytes(numbers.map(cut).collect::<Vec<_>>().into_flattened()))
    }
    match numbers.clone().fold(0, |bits, number| bits | number) as u64 {
        0..=0xff => pack::<1>(numbers),
        0x100..=0xffff => pack::<2>(numbers),
        0x1_0000..=0xffff_ffff => pack::<4>(numbers),
        _ => pack::<8>(numbers),
    }
}

pub fn serialize<S: Serializer>(blocks: &[Block], serializer: S) -> Result<S::Ok, S::Error> {
    [column(blocks.iter().map(|it| it.length)), column(blocks.iter().map(|it| it.displacement))].serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    let columns = <[(u8, Vec<u8>); 2]>::deserialize(deserializer)?;
    if columns.iter().any(|(width, _)| !(1..=8).contains(width)) {
        return Err(de::Error::custom("a column of blocks has no valid width"));
    }
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, byte| number << 8 | i64::from(*byte));
    let [lengths, displacements] =
        columns.each_ref().map(|(width, bytes)| bytes.chunks_exact((*width).into()).map(number));
    Ok(lengths.zip(displacements).map(|(length, displacement)| Block { length, displacement }).collect())
}

#[cfg(test)]
mod tests {
    use crate::codec::{decode, encode};
    use crate::datatype::{Block, Blocks};

    #[test]
    fn numbers_of_each_width_come_back() {
        for displacement in [0, 255, 256, 65_536, u32::MAX.into(), 1 << 32, -1, i64::MIN, i64::MAX] {
            let blocks = Blocks {
                count: 2,
                kept: vec![Block { length: 300, displacement }, Block { length: 0, displacement: 1 }],
            };
            assert_eq!(decode::<Blocks>(&encode(&blocks).unwrap()).unwrap(), blocks);
        }
    }
}
