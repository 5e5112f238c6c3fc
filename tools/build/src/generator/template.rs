//! Text with `{NAME}` placeholders, as in a manifest.

/// Fills in `{NAME}`s. With any left for `later`, the result is a template again.
pub fn fill(
    template: &str,
    values: &[(&str, &str)],
    later: &[&str],
) -> std::result::Result<String, String> {
    let mut filled = String::new();
    let literal = |text: &str| match later.is_empty() {
        true => text.to_owned(),
        false => text.replace('{', "{{").replace('}', "}}"),
    };
    let mut rest = template;
    while let Some(brace) = rest.find(['{', '}']) {
        filled += &rest[..brace];
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            filled += &literal(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let end = rest.find('}').map_or(rest.len(), |close| close + 1);
        let name = rest[..end]
            .strip_prefix('{')
            .and_then(|name| name.strip_suffix('}'));
        match values.iter().find(|(known, _)| Some(*known) == name) {
            Some((_, value)) => filled += &literal(value),
            None if name.is_some_and(|name| later.contains(&name)) => filled += &rest[..end],
            None => {
                let known = values.iter().map(|(name, _)| name).chain(later);
                let known: String = known.map(|name| format!("{{{name}}}, ")).collect();
                return Err(format!(
                    "`{}` means nothing here; use {known}or {{{{ and }}}} for braces",
                    &rest[..end]
                ));
            }
        }
        rest = &rest[end..];
    }
    Ok(filled + rest)
}
