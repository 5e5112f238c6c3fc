//! The data types, as logic files, logs and users name them.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

/// All 8-bit floats are one type here, because the generators number them differently. So are the
/// 6-bit ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum DataType {
    #[value(alias = "bfloat16")]
    Bf16,
    #[value(aliases = ["fp16", "float16", "half"])]
    F16,
    #[value(aliases = ["fp32", "float32", "xf32"])]
    F32,
    #[value(aliases = ["fp64", "float64"])]
    F64,
    #[value(aliases = ["fp8", "bf8", "f8_fnuz", "bf8_fnuz"])]
    F8,
    #[value(aliases = ["fp6", "bf6"])]
    F6,
    #[value(alias = "fp4")]
    F4,
    #[value(alias = "int8")]
    I8,
    #[value(alias = "int32")]
    I32,
    #[value(alias = "f32_c")]
    C32,
    #[value(alias = "f64_c")]
    C64,
    /// A number in a logic file that hipkiln has no name for.
    #[value(skip)]
    Other(u32),
}

impl DataType {
    pub fn from_number(number: u32) -> DataType {
        match number {
            0 => DataType::F32,
            1 => DataType::F64,
            2 => DataType::C32,
            3 => DataType::C64,
            4 => DataType::F16,
            5 | 8 => DataType::I8,
            6 => DataType::I32,
            7 => DataType::Bf16,
            10..=18 => DataType::F8,
            19 | 20 => DataType::F6,
            21 => DataType::F4,
            _ => DataType::Other(number),
        }
    }

    /// As a built library's tables spell it.
    pub fn from_generators_name(name: &str) -> DataType {
        match name {
            "Float" | "XFloat32" => DataType::F32,
            "Double" => DataType::F64,
            "ComplexFloat" => DataType::C32,
            "ComplexDouble" => DataType::C64,
            "Half" => DataType::F16,
            "Int8" | "Int8x4" => DataType::I8,
            "Int32" => DataType::I32,
            "BFloat16" => DataType::Bf16,
            _ if name.contains("Float8") => DataType::F8,
            _ => DataType::UNNAMED,
        }
    }

    /// Stands for any name that a later release may have.
    pub const UNNAMED: DataType = DataType::Other(u32::MAX);

    pub fn is_known(self) -> bool {
        !matches!(self, DataType::Other(_))
    }
}

/// A name that is no data type's.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a type that hipkiln knows; they are {known}", known = known_names())]
pub struct UnknownType(String);

fn known_names() -> String {
    let names: Vec<String> = DataType::value_variants()
        .iter()
        .map(ToString::to_string)
        .collect();
    names.join(", ")
}

impl FromStr for DataType {
    type Err = UnknownType;

    /// Reads a user's name for a type, or a log's, which ends in `_r` for a real number.
    fn from_str(name: &str) -> Result<DataType, UnknownType> {
        let short = match name.trim() {
            // rocBLAS misspells this one in its logs.
            "i_r32" => "i32",
            name => name.strip_suffix("_r").unwrap_or(name),
        };
        ValueEnum::from_str(short, true).map_err(|_| UnknownType(name.into()))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if *self == DataType::UNNAMED {
            return out.write_str("an unknown type");
        }
        if let DataType::Other(number) = self {
            return write!(out, "type {number}");
        }
        let value = self
            .to_possible_value()
            .expect("every other type has a name");
        out.write_str(value.get_name())
    }
}

/// What a multiplication must have in common with a logic file to be looked up in it.
///
/// The library also asks about bias, activation and scaling. Leaving those out only makes more
/// files match a call, and so keeps more kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation {
    /// The types of A and B.
    pub inputs: [DataType; 2],
    pub output: DataType,
    /// Whether A and B are transposed.
    pub transposed: [bool; 2],
    pub grouped: bool,
    pub gradient: bool,
    /// It has the further matrix E.
    pub auxiliary: bool,
}

impl Operation {
    pub fn input_names(&self) -> String {
        match self.inputs {
            [a, b] if a == b => a.to_string(),
            [a, b] => format!("{a}*{b}"),
        }
    }

    /// Its description, but for the transposes.
    pub fn family(&self) -> String {
        let mut text = String::new();
        if self.grouped {
            text += "grouped ";
        }
        if self.gradient {
            text += "gradient ";
        }
        if self.auxiliary {
            text += "aux ";
        }
        text + &format!("{} to {}", self.input_names(), self.output)
    }

    /// As BLAS writes them, such as `TN`.
    pub fn transposes(&self) -> String {
        self.transposed
            .iter()
            .map(|&is| if is { 'T' } else { 'N' })
            .collect()
    }
}
