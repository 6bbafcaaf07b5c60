//! The stacks of many ranks, merged.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Owner, Step, folded, steps};
use crate::sources::Sources;
use crate::{Located, grouped};

struct Vertex<'a> {
    step: Step,
    /// The first rank that has it, in whose addresses its site is.
    at: Located<'a>,
    ranks: BTreeSet<u32>,
    /// Those that have no frame inside it.
    ending: BTreeSet<u32>,
    children: Vec<usize>,
}

#[derive(Default)]
pub struct Tree<'a> {
    vertices: Vec<Vertex<'a>>,
    roots: Vec<usize>,
}

/// One line of the drawn tree.
pub struct Branch<'t, 'a> {
    /// `None` where they are those of the line above.
    pub ranks: Option<&'t BTreeSet<u32>>,
    /// The lines that lead to it, in ASCII.
    pub indent: String,
    pub step: &'t Step,
    pub at: Located<'a>,
}

/// One distinct stack.
pub struct Path<'t> {
    pub ranks: &'t BTreeSet<u32>,
    /// The outermost first, without remarks.
    pub steps: Vec<&'t Step>,
    pub is_main: bool,
    pub is_cut: bool,
}

const OTHER_THREAD: &str = "(another thread)";
const CUT: &str = "(callers unknown)";
const HERE: &str = "(here)";

impl<'a> Tree<'a> {
    /// Unless `is_whole`, library frames are folded, and threads that run none of the program's code are left out.
    pub fn new(processes: impl IntoIterator<Item = Located<'a>>, is_whole: bool, sources: &dyn Sources) -> Self {
        let stacks = processes.into_iter().flat_map(|at| at.process.stacks().iter().map(move |stack| (at, stack)));
        // Most ranks have the very same frames, which are then named only once.
        let alike = grouped(stacks, |(at, stack)| {
            let places: Vec<_> = stack.frames.iter().map(|frame| at.place(frame.site)).collect();
            (stack.tid == at.process.pid, stack.is_cut, places)
        });
        let (mut tree, mut known) = (Self::default(), FxHashMap::default());
        for group in alike {
            let ((at, stack), ranks) = (group[0], || group.iter().map(|(at, _)| at.rank().0));
            let (steps, is_main) = (steps(at, stack, is_whole, sources), stack.tid == at.process.pid);
            if !is_whole && !is_main && steps.iter().all(|step| step.owner == Owner::Library) {
                continue;
            }
            let remarks = [(!is_main).then_some(OTHER_THREAD), stack.is_cut.then_some(CUT)];
            let steps = if is_whole { steps } else { folded(&steps) };
            let mut parent: Option<usize> = None;
            for step in remarks.into_iter().flatten().map(Step::remark).chain(steps) {
                let key = (parent, step.function.clone(), step.file.clone(), step.location());
                let vertex = *known.entry(key).or_insert_with(|| tree.add(parent, step, at));
                tree.vertices[vertex].ranks.extend(ranks());
                parent = Some(vertex);
            }
            parent.into_iter().for_each(|last| tree.vertices[last].ending.extend(ranks()));
        }
        tree.arrange();
        tree
    }

    fn add(&mut self, parent: Option<usize>, step: Step, at: Located<'a>) -> usize {
        let vertex = self.vertices.len();
        self.vertices.push(Vertex { step, at, ranks: BTreeSet::new(), ending: BTreeSet::new(), children: Vec::new() });
        parent.map_or(&mut self.roots, |parent| &mut self.vertices[parent].children).push(vertex);
        vertex
    }

    /// Gives a line to the ranks that end where others go on, and puts the odd ones first.
    fn arrange(&mut self) {
        for parent in 0..self.vertices.len() {
            let Vertex { at, ending, children, .. } = &mut self.vertices[parent];
            if !ending.is_empty() && !children.is_empty() {
                let (at, ending) = (*at, std::mem::take(ending));
                let here = self.add(Some(parent), Step::remark(HERE), at);
                (self.vertices[here].ranks, self.vertices[here].ending) = (ending.clone(), ending);
            }
        }
        let order = |it: &Vertex| (it.is_remark(OTHER_THREAD), it.ranks.len(), it.ranks.first().copied());
        let orders: Vec<_> = self.vertices.iter().map(order).collect();
        for siblings in self.vertices.iter_mut().map(|vertex| &mut vertex.children).chain([&mut self.roots]) {
            siblings.sort_by_key(|vertex| orders[*vertex]);
        }
    }

    /// A frame is indented only where stacks part.
    pub fn branches(&self) -> Vec<Branch<'_, 'a>> {
        let below = |siblings: &[usize], indent: &str| {
            let lines = |(position, vertex): (usize, &usize)| {
                let (own, later) = match siblings.len() {
                    1 => ("", ""),
                    count if position + 1 < count => ("+- ", "|  "),
                    _ => ("`- ", "   "),
                };
                (*vertex, format!("{indent}{own}"), format!("{indent}{later}"))
            };
            siblings.iter().enumerate().rev().map(lines).collect::<Vec<_>>()
        };
        let (mut open, mut branches) = (below(&self.roots, ""), Vec::new());
        while let Some((vertex, indent, later)) = open.pop() {
            let Vertex { step, at, ranks, children, .. } = &self.vertices[vertex];
            open.extend(below(children, &later));
            branches.push(Branch {
                ranks: (branches.is_empty() || indent != later).then_some(ranks),
                indent,
                step,
                at: *at,
            });
        }
        branches
    }

    /// The rarest first.
    pub fn paths(&self) -> Vec<Path<'_>> {
        let mut open: Vec<(usize, usize)> = self.roots.iter().rev().map(|root| (*root, 0)).collect();
        let (mut trail, mut paths) = (Vec::<&Vertex>::new(), Vec::new());
        while let Some((vertex, depth)) = open.pop() {
            let vertex = &self.vertices[vertex];
            trail.truncate(depth);
            trail.push(vertex);
            open.extend(vertex.children.iter().rev().map(|child| (*child, depth + 1)));
            if !vertex.ending.is_empty() {
                paths.push(Path {
                    ranks: &vertex.ending,
                    steps: trail.iter().map(|vertex| &vertex.step).filter(|step| step.owner != Owner::Nobody).collect(),
                    is_main: !trail[0].is_remark(OTHER_THREAD),
                    is_cut: trail.iter().any(|vertex| vertex.is_remark(CUT)),
                });
            }
        }
        paths.sort_by_key(|path| (!path.is_main, path.ranks.len()));
        paths
    }
}

impl Vertex<'_> {
    fn is_remark(&self, text: &str) -> bool {
        self.step.owner == Owner::Nobody && self.step.function.as_deref() == Some(text)
    }
}
