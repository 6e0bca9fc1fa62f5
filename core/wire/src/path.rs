//! The syntax of paths.

/// Why a path is not allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("a path must start with '/'")]
    Relative,
    #[error("a path must not end with '/' or hold '//'")]
    EmptySegment,
    #[error("a path must not hold '.' or '..' as a segment")]
    DotSegment,
    #[error("a path must be UTF-8")]
    NotUtf8,
    #[error("a path must not hold the character {0:?}")]
    Character(char),
}

/// Returns the path as text if a node may have it.
pub fn validate(path: &[u8]) -> Result<&str, BadPath> {
    let text = str::from_utf8(path).map_err(|_| BadPath::NotUtf8)?;
    let segments = path.strip_prefix(b"/").ok_or(BadPath::Relative)?;
    if segments.is_empty() {
        return Ok(text);
    }
    for segment in segments.split(|&byte| byte == b'/') {
        match segment {
            b"" => return Err(BadPath::EmptySegment),
            b"." | b".." => return Err(BadPath::DotSegment),
            _ => {}
        }
    }
    // Apache tests UTF-16 units and refuses surrogates, hence everything above U+FFFF.
    let allowed =
        |c: &char| matches!(c, ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}');
    match text.chars().find(|c| !allowed(c)) {
        Some(refused) => Err(BadPath::Character(refused)),
        None => Ok(text),
    }
}

/// The parent and the name: what stands before and after the last `/`. `/a` gives `/` and `a`.
#[inline]
pub fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    Some((&path[..slash.max(1)], &path[slash + 1..]))
}

/// The path itself, its parent, and so on up to the root.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |&path| {
        split(path).map(|(parent, _)| parent).filter(|parent| parent.len() < path.len())
    })
}

/// The inverse of [`split`].
pub fn join(parent: &[u8], name: &[u8]) -> Vec<u8> {
    [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name].concat()
}
