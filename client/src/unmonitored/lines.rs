//! What a client and its surveyors say to each other.
//!
//! A surveyor answers once unasked, with its host's processes, and then once for each [`Request`], which is a line of JSON. srun
//! merges the output of all nodes and cuts long lines, so an answer travels as short lines that each name their node.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mpitask_protocol::codec;
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::SCHEMA;
use serde::{Deserialize, Serialize};

use super::look::Depth;

/// A shell's start-up files may print before it.
const START: &str = "mpitask surveyor ";
/// So many bytes make a line of well under Slurm's 1,024 characters.
const PER_LINE: usize = 540;

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// `None` is all of a job's ranks.
    pub ranks: BTreeMap<JobId, Option<BTreeSet<WorldRank>>>,
    pub depth: Depth,
}

pub fn of_answer(node: &str, jobs: Vec<NodeSnapshot>) -> Result<String, codec::Error> {
    let bytes = codec::encode(&jobs)?;
    let pieces = bytes.chunks(PER_LINE).map(|piece| STANDARD.encode(piece)).chain([String::new()]);
    Ok(pieces.map(|piece| format!("{START}{SCHEMA:016x} {node} {piece}\n")).collect())
}

/// Puts answers together again.
#[derive(Default)]
pub struct Collector(BTreeMap<String, Vec<u8>>);

impl Collector {
    /// Gives a node and its answer, if `line` completes one.
    pub fn take(&mut self, line: &str) -> Option<(String, Result<Vec<NodeSnapshot>, String>)> {
        let [schema, node, piece] = line.rsplit_once(START)?.1.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let bytes = self.0.entry(node.to_owned()).or_default();
        let answer = match piece {
            _ if u64::from_str_radix(schema, 16) != Ok(SCHEMA) => {
                Err("the mpitask at this path is another build there".to_owned())
            }
            "" => codec::decode(&std::mem::take(bytes)).map_err(|error| format!("its answer cannot be read: {error}")),
            _ if bytes.len() < codec::LIMIT && STANDARD.decode_vec(piece, bytes).is_ok() => return None,
            _ => Err("its answer is garbled".to_owned()),
        };
        Some((node.to_owned(), answer))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use mpitask_protocol::level::Level;

    use super::*;

    #[test]
    fn answers_come_apart_again_when_their_lines_are_mixed_with_chatter() {
        let (level, machine) = (Level::Everything, Default::default());
        let node =
            NodeSnapshot { job: JobId(7), host: "h".repeat(3000), taken: 1.0, level, processes: Vec::new(), machine };
        let [first, second] = ["n1", "n2"].map(|name| of_answer(name, vec![node.clone()]).unwrap());
        assert!(first.lines().count() > 5 && first.lines().all(|line| line.len() < 1000));
        let (first, mut collector) = (format!("Welcome\nno newline{first}"), Collector::default());
        let answers: Vec<_> =
            first.lines().interleave(second.lines()).filter_map(|line| collector.take(line)).collect();
        assert_eq!(answers, ["n2", "n1"].map(|name| (name.to_owned(), Ok(vec![node.clone()]))));
        assert!(collector.take("mpitask surveyor 01 n3 AAAA").unwrap().1.unwrap_err().contains("another build"));
    }
}
