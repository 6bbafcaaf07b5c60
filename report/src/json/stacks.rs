//! The JSON of `mpitask stack`, and of the frames that `why` tells of.

use std::collections::BTreeSet;

use mpitask_analysis::Located;
use mpitask_analysis::stacks::{OwnFrame, Owner, StackFrame, StackPath};
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use crate::stacks::{refusal, refused};
use crate::views::jobs::{JobSummary, summary};
use crate::views::stack::Stacks;

#[derive(Serialize)]
pub struct JobWithStacks<'a> {
    #[serde(flatten)]
    summary: JobSummary,
    stacks: Vec<StackRecord<'a>>,
    untraced: Vec<Untraced>,
}

#[derive(Serialize)]
struct StackRecord<'a> {
    ranks: &'a BTreeSet<u32>,
    main_thread: bool,
    complete: bool,
    frames: Vec<FrameRecord<'a>>,
}

#[derive(Serialize)]
struct FrameRecord<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    offset: Option<u64>,
    own: bool,
}

#[derive(Serialize)]
pub struct Untraced {
    ranks: Vec<WorldRank>,
    reason: String,
}

/// All null if there is none.
#[derive(Default, Serialize)]
pub struct OwnRecord {
    pub caller: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub via: Option<String>,
}

impl From<OwnFrame> for OwnRecord {
    fn from(OwnFrame { step, via }: OwnFrame) -> Self {
        Self { caller: step.function, file: step.file, line: step.line, via }
    }
}

pub fn untraced(processes: &[Located]) -> Vec<Untraced> {
    let record = |(why, ranks): (_, Vec<Located>)| Untraced {
        ranks: ranks.iter().map(Located::rank).collect(),
        reason: refusal(why),
    };
    refused(processes.iter().copied()).into_iter().map(record).collect()
}

pub fn job_with_stacks<'a>(Stacks { job, processes, tree }: &'a Stacks) -> JobWithStacks<'a> {
    let frame = |StackFrame { owner, function, file, line, module, offset, .. }: &'a StackFrame| FrameRecord {
        function: function.as_deref(),
        file: file.as_deref(),
        line: *line,
        module: Some(module.as_str()).filter(|module| !module.is_empty()),
        offset: *offset,
        own: *owner == Owner::Program,
    };
    let stack = |StackPath { ranks, steps, is_main, is_cut }: StackPath<'a>| StackRecord {
        ranks,
        main_thread: is_main,
        complete: !is_cut,
        frames: steps.into_iter().map(frame).collect(),
    };
    JobWithStacks {
        summary: summary(job),
        stacks: tree.paths().into_iter().map(stack).collect(),
        untraced: untraced(processes),
    }
}
