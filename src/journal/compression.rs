//! Zstandard compression. Each thread reuses its contexts, as making one takes longer
//! than compressing a step.

use std::{cell::RefCell, io};

use zstd::bulk::{Compressor, Decompressor};

const LEVEL: i32 = 3;
/// Larger content gets a temporary context, since a context keeps the memory of its largest input.
const SMALL: usize = 64 << 10;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn compress(content: &[u8]) -> io::Result<Vec<u8>> {
    if content.len() > SMALL {
        return zstd::bulk::compress(content, LEVEL);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(LEVEL)?;
        compressor.compress(content)
    })
}

pub fn decompress(compressed: &[u8], len: usize) -> io::Result<Vec<u8>> {
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(compressed, len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_context_carries_nothing_over_from_one_object_to_the_next() {
        for count in [10, SMALL, 0, 1000] {
            let content = b"some text ".repeat(count);
            let compressed = compress(&content).unwrap();
            assert!(compressed == zstd::bulk::compress(&content, LEVEL).unwrap());
            assert!(decompress(&compressed[..compressed.len() - 1], content.len()).is_err());
            assert!(decompress(&compressed, content.len()).unwrap() == content);
        }
    }
}
