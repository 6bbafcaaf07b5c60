//! What is fuzzed: each target takes any bytes, and must neither panic, hang nor print a control character.
//!
//! `cargo xtask fuzz` drives them with libFuzzer. Inputs that once failed are in `found/`, and the tests replay them.

mod region;
mod views;

use anyhow::Result;
use mpitask_protocol::codec;
use mpitask_protocol::ids::NodeId;
use mpitask_protocol::level::Level;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::{Node, NodeSnapshot};
use mpitask_protocol::wire::frames::{Frame, FrameStream, QUERY_LIMIT, frame};
use mpitask_protocol::wire::{Query, summary};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> Result<()>,
    /// Good inputs, to start from.
    pub seeds: fn() -> Result<Vec<Vec<u8>>>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "region", run: region::scribble, seeds: || Ok(vec![vec![0; 40]]) },
    Target { name: "wire", run: wire, seeds: frames },
    Target { name: "saved", run: views::show_all, seeds: || Ok(FILES.map(Vec::from).into()) },
    Target { name: "selectors", run: selectors, seeds: || Ok(SELECTORS.map(Vec::from).into()) },
];

const FILES: [&str; 2] = [include_str!("../../saved/format-1.json"), include_str!("../../saved/format-1-stacks.json")];
const SELECTORS: [&str; 4] = ["n0-3,0x5 i010 %2", "r0-3,8 p41 n0,i1", "@vm,node[01-04,7].x N", "c0-1 h o C"];

/// A query as a daemon reads it, or the answers of a job's daemons.
fn wire(bytes: &[u8]) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    if let Ok(Frame::Body(body)) =
        runtime.block_on(async { FrameStream::new(bytes, QUERY_LIMIT, None).receive().await })
    {
        let _ = codec::decode::<Query>(&body);
    }
    let (Ok(summaries), decoder) = (codec::decode::<Vec<Vec<u8>>>(bytes), summary::Decoder::default()) else {
        return Ok(());
    };
    let answers = summaries.iter().filter_map(|summary| decoder.decode(summary).ok());
    let node = |(id, answer): (u32, NodeSnapshot)| {
        // The views get the nodes through a file, which takes no lower level.
        let mut snapshot = NodeSnapshot { level: Level::Everything, ..answer };
        // Without a second look, no rank would count as stuck.
        snapshot.processes.iter_mut().for_each(|process| process.motion = Some(Default::default()));
        Node { id: NodeId(id), snapshot }
    };
    views::show_nodes((0..).zip(answers).map(node).collect())
}

fn frames() -> Result<Vec<Vec<u8>>> {
    let mut jobs: Vec<Vec<Node>> = mpitask_model::synthetic::SHAPES.iter().map(|(_, shape)| shape(8)).collect();
    jobs.push(mpitask_model::profiled::one_slow_rank(4));
    for file in FILES {
        jobs.push(serde_json::from_str::<Saved>(file)?.nodes.into_owned());
    }
    let mut seeds = vec![frame(&codec::encode(&Query::from(Level::Everything))?)?.into()];
    for nodes in jobs {
        let summaries = nodes.into_iter().map(|node| summary::encode(node.snapshot));
        seeds.push(codec::encode(&summaries.collect::<Result<Vec<_>, _>>()?)?);
    }
    Ok(seeds)
}

fn selectors(bytes: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let words: Vec<&str> = ["--"].into_iter().chain(text.split(' ')).collect();
    views::show(FILES[0].as_bytes(), &[&words])
}
