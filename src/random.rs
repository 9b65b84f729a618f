//! Keys, tokens and ids that nobody can guess.

pub fn bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// `N` bytes, as twice as many digits.
pub fn hex<const N: usize>() -> Result<String, getrandom::Error> {
    bytes::<N>().map(hex::encode)
}
