//! The stacks of many ranks, merged.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::frames::{Marker, Owner, StackFrame, folded, steps};
use crate::grouping::grouped;
use crate::process::Located;
use crate::sources::Sources;

pub struct TreeNode {
    pub step: StackFrame,
    pub ranks: BTreeSet<u32>,
    /// Positions in [`StackTree::vertices`], the odd ones first.
    pub children: Vec<usize>,
    /// The ranks that have no frame inside this one.
    ending: BTreeSet<u32>,
}

#[derive(Default)]
pub struct StackTree {
    pub vertices: Vec<TreeNode>,
    pub roots: Vec<usize>,
}

/// One distinct stack.
pub struct StackPath<'t> {
    pub ranks: &'t BTreeSet<u32>,
    /// The outermost first, without markers.
    pub steps: Vec<&'t StackFrame>,
    pub is_main: bool,
    pub is_cut: bool,
}

impl StackTree {
    /// Unless `is_whole`, library frames are folded, and threads that run none of the program's code are left out.
    pub fn new<'a>(processes: impl IntoIterator<Item = Located<'a>>, is_whole: bool, sources: &dyn Sources) -> Self {
        let stacks = processes.into_iter().flat_map(|at| at.process.stacks().iter().map(move |stack| (at, stack)));
        // Most ranks have the very same frames, which are then named only once.
        let alike = grouped(stacks, |(at, stack)| {
            let places: Vec<_> = stack.frames.iter().map(|frame| at.module_offset(frame.site)).collect();
            (stack.tid == at.process.pid, stack.is_cut, places)
        });
        let (mut tree, mut known) = (Self::default(), FxHashMap::default());
        for group in alike {
            let ((at, stack), ranks) = (group[0], || group.iter().map(|(at, _)| at.rank().0));
            let (steps, is_main) = (steps(at, stack, is_whole, sources), stack.tid == at.process.pid);
            if !is_whole && !is_main && steps.iter().all(|step| step.owner == Owner::Library) {
                continue;
            }
            let markers = [(!is_main).then_some(Marker::OtherThread), stack.is_cut.then_some(Marker::CallersUnknown)];
            let steps = if is_whole { steps } else { folded(&steps) };
            let mut parent: Option<usize> = None;
            for step in markers.into_iter().flatten().map(Owner::Marker).map(StackFrame::bare).chain(steps) {
                let key = (parent, step.marker(), step.function.clone(), step.file.clone(), step.code_location());
                let vertex = *known.entry(key).or_insert_with(|| tree.add(parent, step));
                tree.vertices[vertex].ranks.extend(ranks());
                parent = Some(vertex);
            }
            parent.into_iter().for_each(|last| tree.vertices[last].ending.extend(ranks()));
        }
        tree.arrange();
        tree
    }

    fn add(&mut self, parent: Option<usize>, step: StackFrame) -> usize {
        let vertex = self.vertices.len();
        self.vertices.push(TreeNode { step, ranks: BTreeSet::new(), ending: BTreeSet::new(), children: Vec::new() });
        parent.map_or(&mut self.roots, |parent| &mut self.vertices[parent].children).push(vertex);
        vertex
    }

    /// Gives a line to the ranks that end where others go on, and puts the odd ones first.
    fn arrange(&mut self) {
        for parent in 0..self.vertices.len() {
            let TreeNode { ending, children, .. } = &mut self.vertices[parent];
            if !ending.is_empty() && !children.is_empty() {
                let ending = std::mem::take(ending);
                let here = self.add(Some(parent), StackFrame::bare(Owner::Marker(Marker::Here)));
                (self.vertices[here].ranks, self.vertices[here].ending) = (ending.clone(), ending);
            }
        }
        let order =
            |it: &TreeNode| (it.step.marker() == Some(Marker::OtherThread), it.ranks.len(), it.ranks.first().copied());
        let orders: Vec<_> = self.vertices.iter().map(order).collect();
        for siblings in self.vertices.iter_mut().map(|vertex| &mut vertex.children).chain([&mut self.roots]) {
            siblings.sort_by_key(|vertex| orders[*vertex]);
        }
    }

    /// The rarest first.
    pub fn paths(&self) -> Vec<StackPath<'_>> {
        let mut open: Vec<(usize, usize)> = self.roots.iter().rev().map(|root| (*root, 0)).collect();
        let (mut trail, mut paths) = (Vec::<&TreeNode>::new(), Vec::new());
        while let Some((vertex, depth)) = open.pop() {
            let vertex = &self.vertices[vertex];
            trail.truncate(depth);
            trail.push(vertex);
            open.extend(vertex.children.iter().rev().map(|child| (*child, depth + 1)));
            if !vertex.ending.is_empty() {
                paths.push(StackPath {
                    ranks: &vertex.ending,
                    steps: trail.iter().map(|vertex| &vertex.step).filter(|step| step.marker().is_none()).collect(),
                    is_main: trail[0].step.marker() != Some(Marker::OtherThread),
                    is_cut: trail.iter().any(|vertex| vertex.step.marker() == Some(Marker::CallersUnknown)),
                });
            }
        }
        paths.sort_by_key(|path| (!path.is_main, path.ranks.len()));
        paths
    }
}
