//! Where in the program's source a site lies.

/// As much as is known of where a call was made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The text of the line.
    pub text: Option<String>,
    pub function: Option<String>,
    /// Such as `app+0x11f2`.
    pub address: Option<String>,
    /// The functions that the site lies in by the debug information: those that were inlined first.
    pub scopes: Vec<InlineScope>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InlineScope {
    /// Mangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The source of the sites at one offset of one module.
pub struct ResolvedSite {
    pub module: Vec<u8>,
    pub build_id: Vec<u8>,
    pub offset: u64,
    pub source: Source,
}
