//! What most screens are: lines of styled text, parts of which lead to a call or a job.

use std::ops::Range;

use mpitask_analysis::Located;
use mpitask_protocol::ids::{Gps, JobId, Site};
use mpitask_protocol::snapshot::Call;
use mpitask_report::line::{Line, LineRole, wrapped};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::text::without_tabs;
use crate::theme;

/// A process, and a place in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub gps: Gps,
    pub site: Option<Site>,
    pub call: Option<Call>,
    /// Tells it from the other calls of a history that were made at its site.
    pub serial: Option<u64>,
}

impl Target {
    pub fn new(at: Located, call: Option<&Call>) -> Self {
        Self { gps: at.gps(), site: call.map(|call| call.site), call: call.copied(), serial: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Call(Target),
    Job(JobId),
}

pub struct Link {
    pub columns: Range<usize>,
    pub goal: Goal,
}

#[derive(Default)]
pub struct StyledLine {
    pub spans: Vec<Span<'static>>,
    pub links: Vec<Link>,
    pub width: usize,
}

impl StyledLine {
    pub fn add(&mut self, text: impl Into<std::borrow::Cow<'static, str>>, style: Style) -> &mut Self {
        let text = text.into();
        self.width += text.width();
        self.spans.push(Span::styled(text, style));
        self
    }

    /// Makes the text from column `start` on lead to `goal`.
    pub fn link(&mut self, start: usize, goal: Goal) -> &mut Self {
        self.links.push(Link { columns: start..self.width, goal });
        self
    }

    /// The position of the link that is nearest to `column`.
    pub fn link_near(&self, column: usize) -> Option<usize> {
        let distance = |Link { columns, .. }: &Link| {
            columns.start.saturating_sub(column) + (column + 1).saturating_sub(columns.end)
        };
        (0..self.links.len()).min_by_key(|position| distance(&self.links[*position]))
    }
}

#[derive(Default)]
pub struct Page {
    pub lines: Vec<StyledLine>,
    /// The line to start at, and the link in it.
    pub start: Option<(usize, usize)>,
}

impl Page {
    pub fn line(&mut self) -> &mut StyledLine {
        let position = self.lines.len();
        self.lines.push(StyledLine::default());
        &mut self.lines[position]
    }

    /// An empty line, except at the top.
    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.line();
        }
    }

    pub fn heading(&mut self, title: impl Into<String>) -> &mut StyledLine {
        self.gap();
        self.line().add(title.into(), theme::ACCENT)
    }

    pub fn paragraph(&mut self, text: &str, width: usize, style: Style) {
        wrapped(text, width, 0).into_iter().for_each(|text| _ = self.line().add(text, style));
    }

    pub fn call(&mut self, text: String, style: Style, target: Target) {
        self.line().add(text, style).link(0, Goal::Call(target));
    }

    /// Adds lines of the analysis, `indent` columns in.
    pub fn extend<'l, 'a: 'l>(&mut self, lines: impl IntoIterator<Item = &'l Line<'a>>, indent: usize, width: usize) {
        for line in lines {
            let style = match line.role {
                LineRole::Summary => theme::STRONG,
                LineRole::Quotation => theme::QUIET,
                LineRole::Advice => theme::GOOD,
                LineRole::Plain | LineRole::Remark => theme::PLAIN,
            };
            let mut target =
                line.site.map(|(at, site)| Target { gps: at.gps(), site: Some(site), call: line.call, serial: None });
            for text in line.wrapped(width.saturating_sub(indent)) {
                let text = " ".repeat(indent) + &without_tabs(&text);
                match target.take() {
                    Some(target) => self.call(text, style, target),
                    None => _ = self.line().add(text, style),
                }
            }
        }
    }

    pub fn link(&self, (line, link): (usize, usize)) -> Option<&Link> {
        self.lines.get(line)?.links.get(link)
    }

    /// Where each link is.
    pub fn links(&self) -> impl Iterator<Item = ((usize, usize), &Link)> {
        let lines = self.lines.iter().enumerate();
        lines.flat_map(|(number, line)| {
            line.links.iter().enumerate().map(move |(position, link)| ((number, position), link))
        })
    }
}
