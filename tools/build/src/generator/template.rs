//! Text with `{NAME}` placeholders, as in a manifest.

/// A template that stands for just this text.
pub fn escape(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// Fills in `{NAME}`s. With any left for `later`, the result is a template again.
pub fn fill(template: &str, values: &[(&str, &str)], later: &[&str]) -> Result<String, String> {
    let literal = |text: &str| {
        if later.is_empty() {
            text.to_owned()
        } else {
            escape(text)
        }
    };
    let mut filled = String::new();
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
        let placeholder = &rest[..end];
        rest = &rest[end..];
        if let Some((_, value)) = values.iter().find(|(name, _)| is_for(placeholder, name)) {
            filled += &literal(value);
        } else if later.iter().any(|name| is_for(placeholder, name)) {
            filled += placeholder;
        } else {
            return Err(unknown(placeholder, values, later));
        }
    }
    Ok(filled + rest)
}

fn is_for(placeholder: &str, name: &str) -> bool {
    let rest = placeholder.strip_prefix('{');
    rest.and_then(|rest| rest.strip_suffix('}')) == Some(name)
}

fn unknown(placeholder: &str, values: &[(&str, &str)], later: &[&str]) -> String {
    let mut known = String::new();
    for name in values.iter().map(|(name, _)| name).chain(later) {
        known += &format!("{{{name}}}, ");
    }
    format!("`{placeholder}` means nothing here; use {known}or {{{{ and }}}} for braces")
}
