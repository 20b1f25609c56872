//! Checksums, hashes and AES.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit,
};
use aes::{Aes128, Aes192, Aes256};
use arrow::array::ArrayRef;
use arrow::datatypes::Int64Type;
use sha2::Digest;
use skep_expr::hash::{Bucketing, hash};
use skep_expr::{Args, Typed, Udf, udf};
use skep_model::{HiveType, Result};

use super::bind::Param::{Binary, Bytes};
use super::bind::{call, constant_integer};
use super::encoding::{LOWER_DIGITS, push_hex};
use super::kernel::{BytesArg, binaries, texts, total};
use super::scalar;
use crate::Function;
use crate::registry::MANY;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "hash(value, ...)",
        "Java's hash code of the values, as buckets of version 1 use it.",
        1..=MANY,
        |args, ctx| hash(args, Bucketing::V1, ctx),
    ),
    scalar(
        "murmur_hash(value, ...)",
        "The Murmur3 hash code, as buckets of version 2 use it.",
        1..=MANY,
        |args, ctx| hash(args, Bucketing::V2, ctx),
    ),
    scalar("crc32(text_or_binary)", "The CRC-32 checksum.", 1..=1, |args, ctx| {
        call(CRC32, args, &[Bytes], HiveType::BigInt, ctx)
    }),
    scalar("md5(text_or_binary)", "The MD5 digest, in hexadecimal.", 1..=1, |args, ctx| {
        call(MD5, args, &[Bytes], HiveType::String, ctx)
    }),
    scalar("sha1(text_or_binary)", "The SHA-1 digest, in hexadecimal.", 1..=1, |args, ctx| {
        call(SHA1, args, &[Bytes], HiveType::String, ctx)
    })
    .also(&["sha"]),
    scalar(
        "sha2(text_or_binary, bits)",
        "The SHA-2 digest of 224, 256 (or 0), 384 or 512 bits, in hexadecimal.",
        2..=2,
        |mut args, ctx| {
            let udf = match constant_integer(&args, 1, ctx)? {
                Some(1) => SHA1,
                Some(224) => SHA224,
                Some(0 | 256) => SHA256,
                Some(384) => SHA384,
                Some(512) => SHA512,
                _ => return Ok(Typed::null(HiveType::String)),
            };
            args.truncate(1);
            call(udf, args, &[Bytes], HiveType::String, ctx)
        },
    ),
    scalar(
        "aes_encrypt(text_or_binary, key)",
        "Encrypts with AES in ECB mode. NULL unless the key has 16, 24 or 32 bytes.",
        2..=2,
        |args, ctx| call(ENCRYPT, args, &[Bytes], HiveType::Binary, ctx),
    ),
    scalar(
        "aes_decrypt(binary, key)",
        "The inverse of aes_encrypt, or NULL.",
        2..=2,
        |args, ctx| call(DECRYPT, args, &[Binary, Bytes], HiveType::Binary, ctx),
    ),
];

const CRC32: Udf = udf!("crc32", |args| {
    let (bytes, fresh) = (BytesArg::new(args, 0), crc32fast::Hasher::new());
    total::<Int64Type>(args, |row| {
        let mut hasher = fresh.clone();
        hasher.update(bytes.value(row));
        hasher.finalize().into()
    })
});

fn digest<D: Digest>(args: &Args) -> Result<ArrayRef> {
    let bytes = BytesArg::new(args, 0);
    texts(args, |row, out| {
        push_hex(&D::digest(bytes.value(row)), LOWER_DIGITS, out);
        Ok(true)
    })
}

pub(super) const MD5: Udf = udf!("md5", digest::<md5::Md5>).costly();
const SHA1: Udf = udf!("sha1", digest::<sha1::Sha1>).costly();
const SHA224: Udf = udf!("sha224", digest::<sha2::Sha224>);
pub(super) const SHA256: Udf = udf!("sha256", digest::<sha2::Sha256>).costly();
const SHA384: Udf = udf!("sha384", digest::<sha2::Sha384>);
pub(super) const SHA512: Udf = udf!("sha512", digest::<sha2::Sha512>);

/// `None` if the key is not of the cipher's size, or the padding is wrong.
fn run_cipher<C>(input: &[u8], key: &[u8], encrypt: bool) -> Option<Vec<u8>>
where
    C: BlockCipherEncrypt + BlockCipherDecrypt + KeyInit,
{
    if encrypt {
        return Some(
            ecb::Encryptor::<C>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(input),
        );
    } else if input.is_empty() {
        return Some(Vec::new());
    }
    ecb::Decryptor::<C>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(input).ok()
}

fn aes(args: &Args, encrypt: bool) -> Result<ArrayRef> {
    let (input, key) = (BytesArg::new(args, 0), BytesArg::new(args, 1));
    binaries(args, |row, out| {
        let run = match key.value(row).len() {
            16 => run_cipher::<Aes128>,
            24 => run_cipher::<Aes192>,
            32 => run_cipher::<Aes256>,
            _ => return Ok(false),
        };
        Ok(run(input.value(row), key.value(row), encrypt).map(|bytes| *out = bytes).is_some())
    })
}

const ENCRYPT: Udf = udf!("aes_encrypt", |args| aes(args, true));
const DECRYPT: Udf = udf!("aes_decrypt", |args| aes(args, false));
