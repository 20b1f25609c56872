//! Hive's hash codes, which place rows in buckets.

use arrow::array::{Array, AsArray, Int32Array};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, IntervalYearMonthType,
};
use skep_model::{HiveType, QueryContext, Result};

use crate::time::{NANOS_PER_SECOND, split_seconds};
use crate::{Args, Typed, Udf, assign, decimal, udf};

/// `hash()` is version 1; `murmur_hash()` is version 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucketing {
    V1,
    V2,
}

/// One INT code for each row of `values`.
pub fn hash(values: Vec<Typed>, version: Bucketing, ctx: &QueryContext) -> Result<Typed> {
    const V1: Udf = udf!("java_hash", |args| kernel(args, Bucketing::V1));
    const V2: Udf = udf!("murmur_hash", |args| kernel(args, Bucketing::V2));
    let mut args = Vec::with_capacity(2 * values.len());
    for mut value in values {
        if version == Bucketing::V1 {
            let ty = with_instants(&value.ty);
            value = assign(value, &ty, ctx)?;
        }
        // STRING and VARCHAR share an Arrow type, and hash differently.
        args.extend([Typed::string(value.ty.to_string()), value]);
    }
    Ok(if version == Bucketing::V1 { V1 } else { V2 }.call(args, HiveType::Int))
}

/// Java hashes a timestamp as the instant that it is in the local zone.
fn with_instants(ty: &HiveType) -> HiveType {
    match ty {
        HiveType::Timestamp => HiveType::TimestampLocalTz,
        HiveType::Array(element) => HiveType::array(with_instants(element)),
        HiveType::Map(key, value) => HiveType::map(with_instants(key), with_instants(value)),
        HiveType::Struct(fields) => HiveType::Struct(
            fields.iter().map(|(name, ty)| (name.clone(), with_instants(ty))).collect(),
        ),
        HiveType::Union(choices) => HiveType::Union(choices.iter().map(with_instants).collect()),
        other => other.clone(),
    }
}

fn kernel(args: &Args, version: Bucketing) -> Result<arrow::array::ArrayRef> {
    let columns = (0..args.len()).step_by(2).map(|index| {
        Ok(hash_array(&args.array(index + 1)?, &args.text(index).value(0).parse()?, version))
    });
    let codes = combine(columns.collect::<Result<Vec<_>>>()?, args.rows());
    Ok(std::sync::Arc::new(Int32Array::from(codes)))
}

pub fn bucket_of(hash: i32, buckets: u32) -> u32 {
    (hash & i32::MAX) as u32 % buckets
}

fn step(hash: i32, next: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

fn combine(columns: impl IntoIterator<Item = Vec<i32>>, rows: usize) -> Vec<i32> {
    let mut codes = vec![0; rows];
    for column in columns {
        codes.iter_mut().zip(column).for_each(|(code, next)| *code = step(*code, next));
    }
    codes
}

fn hash_array(array: &dyn Array, ty: &HiveType, version: Bucketing) -> Vec<i32> {
    let ranges = |offsets: &[i32]| -> Vec<_> {
        offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect()
    };
    let mut codes = match ty {
        HiveType::Array(element) => {
            let elements = hash_array(array.as_list::<i32>().values(), element, version);
            let rows = ranges(array.as_list::<i32>().offsets()).into_iter();
            rows.map(|range| elements[range].iter().copied().fold(0, step)).collect()
        }
        HiveType::Map(key, value) => {
            let keys = hash_array(array.as_map().keys(), key, version);
            let values = hash_array(array.as_map().values(), value, Bucketing::V1);
            let sum = |sum: i32, entry: usize| sum.wrapping_add(keys[entry] ^ values[entry]);
            ranges(array.as_map().offsets()).into_iter().map(|range| range.fold(0, sum)).collect()
        }
        HiveType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            combine(columns.map(|(column, (_, ty))| hash_array(column, ty, version)), array.len())
        }
        HiveType::Union(choices) => {
            let columns = array.as_struct().columns();
            let choices: Vec<_> = (columns[1..].iter().zip(choices))
                .map(|(column, ty)| hash_array(column, ty, version))
                .collect();
            (columns[0].as_primitive::<Int8Type>().values().iter().enumerate())
                .map(|(row, &tag)| choices.get(tag as usize).map_or(0, |codes| codes[row]))
                .collect()
        }
        _ => hash_primitive(array, ty, version),
    };
    if let Some(nulls) = array.nulls() {
        codes.iter_mut().zip(nulls).for_each(|(code, valid)| *code *= i32::from(valid));
    }
    codes
}

fn each<T: ArrowPrimitiveType>(array: &dyn Array, hash: impl Fn(T::Native) -> i32) -> Vec<i32> {
    array.as_primitive::<T>().values().iter().map(|&value| hash(value)).collect()
}

fn hash_primitive(array: &dyn Array, ty: &HiveType, version: Bucketing) -> Vec<i32> {
    let java = version == Bucketing::V1;
    let int = |value: i32| if java { value } else { murmur3(&value.to_be_bytes()) };
    let bytes = |start: i32, bytes: &[u8]| match version {
        Bucketing::V1 => bytes.iter().fold(start, |hash, &byte| step(hash, (byte as i8).into())),
        Bucketing::V2 => murmur3(bytes),
    };
    match ty {
        HiveType::Boolean => array.as_boolean().values().iter().map(i32::from).collect(),
        HiveType::TinyInt => each::<Int8Type>(array, i32::from),
        HiveType::SmallInt if java => each::<Int16Type>(array, i32::from),
        HiveType::SmallInt => each::<Int16Type>(array, |value| murmur3(&value.to_be_bytes())),
        HiveType::Int => each::<Int32Type>(array, int),
        HiveType::BigInt if java => each::<Int64Type>(array, fold_long),
        HiveType::BigInt => each::<Int64Type>(array, |value| murmur3(&value.to_be_bytes())),
        // Version 2 converts the bits, as an integer, back to floating point before it hashes them.
        HiveType::Float => each::<Float32Type>(array, |value| {
            let bits = if value.is_nan() { f32::NAN } else { value }.to_bits() as i32;
            if java { bits } else { murmur3(&(bits as f32).to_be_bytes()) }
        }),
        HiveType::Double => each::<Float64Type>(array, |value| {
            let bits = if value.is_nan() { f64::NAN } else { value }.to_bits() as i64;
            if java { fold_long(bits) } else { murmur3(&(bits as f64).to_be_bytes()) }
        }),
        HiveType::Decimal(_, scale) => {
            each::<Decimal128Type>(array, |value| hash_decimal(value, *scale, version))
        }
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
            let start = i32::from(*ty != HiveType::String);
            array.as_string_view().bytes_iter().map(|text| bytes(start, text)).collect()
        }
        HiveType::Binary => {
            array.as_binary::<i32>().iter().map(|value| bytes(1, value.unwrap_or(&[]))).collect()
        }
        HiveType::Date => each::<Date32Type>(array, int),
        HiveType::Timestamp | HiveType::TimestampLocalTz => {
            each::<Decimal128Type>(array, |value| {
                let (seconds, nanos) = split_seconds(value);
                if java {
                    fold_long(seconds << 30 | i64::from(nanos))
                } else {
                    murmur_time(seconds, nanos)
                }
            })
        }
        HiveType::IntervalYearMonth => each::<IntervalYearMonthType>(array, int),
        HiveType::IntervalDayTime => each::<Decimal128Type>(array, |value| {
            let parts =
                [fold_long((value / NANOS_PER_SECOND) as i64), (value % NANOS_PER_SECOND) as i32];
            int(parts.iter().fold(17_i32, |hash, &part| hash.wrapping_mul(37).wrapping_add(part)))
        }),
        _ => vec![0; array.len()],
    }
}

fn fold_long(value: i64) -> i32 {
    (value >> 32 ^ value) as i32
}

/// `BigDecimal.hashCode`, or Murmur3 of `BigInteger.toByteArray`.
fn hash_decimal(value: i128, scale: u8, version: Bucketing) -> i32 {
    let (value, scale) = decimal::trim(value, scale);
    if version == Bucketing::V2 {
        let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
        return murmur3(&value.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
    }
    let words = [96, 64, 32, 0].map(|shift| (value.unsigned_abs() >> shift) as i32);
    step(words.into_iter().fold(0, step).wrapping_mul(value.signum() as i32), scale.into())
}

fn murmur_time(seconds: i64, nanos: u32) -> i32 {
    let mut bytes = Vec::with_capacity(16);
    push_timestamp(seconds, nanos, &mut bytes);
    murmur3(&bytes)
}

/// Hive's binary form of a timestamp: 31 bits of seconds, then, if needed, the digits of the
/// nanoseconds in reverse and the remaining bits of the seconds.
#[inline]
pub fn push_timestamp(seconds: i64, nanos: u32, out: &mut Vec<u8>) {
    let long = !(0..=i32::MAX.into()).contains(&seconds);
    let more = long || nanos != 0;
    out.extend((seconds as u32 & 0x7fff_ffff | u32::from(more) << 31).to_be_bytes());
    if more {
        let reversed = i64::from(reverse_nanos(nanos));
        push_vint(if long { !reversed } else { reversed }, out);
    }
    if long {
        push_vint(seconds >> 31, out);
    }
}

/// The nine digits of a fraction of a second, backwards.
#[inline]
pub fn reverse_nanos(nanos: u32) -> u32 {
    (0..9).fold(0, |sum, at| sum * 10 + nanos / 10_u32.pow(at) % 10)
}

/// Hadoop's variable-length integer.
#[inline]
pub fn push_vint(value: i64, out: &mut Vec<u8>) {
    if (-112..=127).contains(&value) {
        return out.push(value as u8);
    }
    let (marker, magnitude) = if value < 0 { (-120, !value) } else { (-112, value) };
    let unused = magnitude.leading_zeros() as usize / 8;
    out.push((marker - (8 - unused as i32)) as u8);
    out.extend(&magnitude.to_be_bytes()[unused..]);
}

/// Murmur3 with Hive's seed, and its sign extension of the last bytes.
fn murmur3(bytes: &[u8]) -> i32 {
    let mix = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(104_729_u32, |hash, word| {
        (hash ^ mix(u32::from_le_bytes(*word)))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    let last =
        tail.iter().zip([0, 8, 16]).fold(0, |word, (&byte, at)| word ^ (byte as i8 as u32) << at);
    hash ^= mix(last) ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}
