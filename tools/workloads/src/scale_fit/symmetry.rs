//! Finds a space group's setting from its operators, such as `-X,Y+1/2,-Z`.

use anyhow::bail;
use hipkiln::kernels::scale_fit::Symmetry;

const R_GROUPS: [u32; 7] = [146, 148, 155, 160, 161, 166, 167];

pub fn of(number: u32, operators: &[String], cell: [f64; 6]) -> anyhow::Result<Symmetry> {
    let standard = of_standard_setting(number, cell)?;
    if standard != Symmetry::MonoclinicB {
        return Ok(standard);
    }
    for operator in operators {
        if let Some(setting) = unique_axis(&rotation(operator)) {
            return Ok(setting);
        }
    }
    bail!("no SYMM record shows the unique axis of space group {number}")
}

/// As in gemmi, the cell's angles tell which axes an R group is on.
pub fn of_standard_setting(number: u32, cell: [f64; 6]) -> anyhow::Result<Symmetry> {
    let [.., gamma] = cell;
    // Three angles of 120° would enclose no volume.
    if R_GROUPS.contains(&number) && gamma < 119.5 {
        return Ok(Symmetry::Rhombohedral);
    }
    Ok(Symmetry::of_space_group(number)?)
}

/// The crystal system of a space group that has no number.
pub fn of_operators(operators: &[String]) -> Symmetry {
    let rotations: Vec<String> = operators
        .iter()
        .map(|operator| rotation(operator))
        .collect();
    let has = |wanted: &str| rotations.iter().any(|rotation| rotation == wanted);
    if has("Z,X,Y") && has("-X,-Y,Z") {
        return Symmetry::Cubic;
    }
    if has("Z,X,Y") {
        return Symmetry::Rhombohedral;
    }
    if has("-Y,X-Y,Z") || has("-Y,-YX,Z") {
        return Symmetry::Hexagonal;
    }
    if has("-Y,X,Z") || has("Y,-X,-Z") {
        return Symmetry::Tetragonal;
    }
    let mut axes = rotations
        .iter()
        .filter_map(|rotation| unique_axis(rotation));
    match axes.next() {
        None => Symmetry::Triclinic,
        Some(first) if axes.all(|axis| axis == first) => first,
        Some(_) => Symmetry::Orthorhombic,
    }
}

/// An operator without its translation and its plus signs: `-x,y-1/2,1/2-z` becomes `-X,Y,-Z`.
fn rotation(operator: &str) -> String {
    let mut kept = String::new();
    let mut previous = ',';
    for symbol in operator.to_uppercase().chars() {
        match symbol {
            'X' | 'Y' | 'Z' if previous == '-' => kept.extend(['-', symbol]),
            'X' | 'Y' | 'Z' | ',' => kept.push(symbol),
            _ => {}
        }
        previous = symbol;
    }
    kept
}

/// The axis whose sign differs from the other two.
fn unique_axis(rotation: &str) -> Option<Symmetry> {
    match ["-X", "-Y", "-Z"].map(|turned| rotation.contains(turned)) {
        [x, y, z] if y == z && x != y => Some(Symmetry::MonoclinicA),
        [x, y, z] if x == z && x != y => Some(Symmetry::MonoclinicB),
        [x, y, z] if x == y && x != z => Some(Symmetry::MonoclinicC),
        _ => None,
    }
}
