//! Finds a space group's setting from its operators, such as `-X,Y+1/2,-Z`.

use anyhow::Context;
use hipkiln::kernels::scale_fit::Symmetry;

pub fn of(number: u32, operators: &[String]) -> anyhow::Result<Symmetry> {
    let mut operators = operators.iter().map(|operator| operator.to_uppercase().replace(' ', ""));
    match Symmetry::of_space_group(number)? {
        Symmetry::MonoclinicB => {
            operators.find_map(|operator| unique_axis(&operator)).with_context(|| {
                format!("no SYMM record shows the unique axis of space group {number}")
            })
        }
        Symmetry::Hexagonal
            if number <= 167 && operators.any(|it| it.replace('+', "") == "Z,X,Y") =>
        {
            Ok(Symmetry::Rhombohedral)
        }
        standard => Ok(standard),
    }
}

/// The axis whose sign differs from the other two.
fn unique_axis(operator: &str) -> Option<Symmetry> {
    match ["-X", "-Y", "-Z"].map(|turned| operator.contains(turned)) {
        [x, y, z] if y == z && x != y => Some(Symmetry::MonoclinicA),
        [x, y, z] if x == z && x != y => Some(Symmetry::MonoclinicB),
        [x, y, z] if x == y && x != z => Some(Symmetry::MonoclinicC),
        _ => None,
    }
}
