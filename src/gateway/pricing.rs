//! Turns tokens into the run's counters, and estimates them where a provider has given none.

use serde_json::Value;

use super::{
    provider::Provider,
    rules::glob_matches,
    wire::{Answer, Request, Tokens},
};
use crate::{
    api::{ModelProviderSpec, Price},
    journal::Usage,
};

pub const COST: &str = "costUsd";
const BYTES_IN_A_TOKEN: usize = 4;
/// A word of more bytes than this is taken for an image or a file in base64, and counts as only this many.
const LONGEST_WORD: usize = 6000;

/// The premium tier that a request asks for, or that an answer says it was served at.
fn premium_tier(fields: &Value) -> Option<&'static str> {
    let named = ["service_tier", "speed"].map(|field| fields[field].as_str());
    ["priority", "fast"].into_iter().find(|tier| named.contains(&Some(*tier)))
}

/// Notes a premium tier that the request did not ask for. The provider's whole project then has it.
pub fn note_tier(provider: &Provider, request: &Request, answer: &Answer) {
    let served = [answer.parsed(), &answer.parsed()["usage"]].into_iter().find_map(premium_tier);
    if let (Some(tier), None) = (served, premium_tier(&request.settings)) {
        provider.project_tier.get_or_init(|| tier);
    }
}

/// The name under which a request is priced. A premium tier costs several times as much, and so has a price of
/// its own.
pub fn priced_name(provider: &Provider, request: &Request) -> String {
    let leaves_it_open = matches!(request.settings["service_tier"].as_str(), None | Some("auto"));
    let of_project = provider.project_tier.get().copied().filter(|_| leaves_it_open);
    let tier = premium_tier(&request.settings).or(of_project);
    tier.map_or(request.model().into(), |tier| format!("{}@{tier}", request.model()))
}

pub fn price_of<'a>(provider: &'a Provider, request: &Request) -> Option<&'a Price> {
    price_named(&provider.spec, request, priced_name(provider, request))
}

/// The price of a call that has been made. One whose premium tier came as a surprise costs at least the usual.
pub fn price_paid<'a>(provider: &'a Provider, request: &Request) -> Option<&'a Price> {
    let usual = || price_named(&provider.spec, request, request.model().into());
    price_of(provider, request).or_else(|| usual().filter(|_| premium_tier(&request.settings).is_none()))
}

fn price_named<'a>(provider: &'a ModelProviderSpec, request: &Request, name: String) -> Option<&'a Price> {
    // A model's own name may have an @ too, as on Vertex AI.
    let tier = &name[request.model().len()..];
    let matches =
        |pattern: &str| pattern.contains('*') && pattern.ends_with(tier) && glob_matches(pattern, &name);
    let longest = || {
        provider
            .prices
            .iter()
            .filter(|(pattern, _)| matches(pattern))
            .max_by_key(|(pattern, _)| pattern.len())
    };
    provider.prices.get(&name).or_else(|| longest().map(|(_, price)| price))
}

pub fn usage_of(tokens: Tokens, price: Option<&Price>) -> Usage {
    let [input, cached, writes, long_writes, output] =
        [tokens.input, tokens.cached, tokens.cache_writes, tokens.long_cache_writes, tokens.output]
            .map(|it| it as f64);
    let cost = price.map(|price| price.at(tokens.input)).map(|price| {
        let writes_price = price.cache_write.unwrap_or(1.25 * price.input);
        let millionths = (input - cached - writes).max(0.0) * price.input
            + cached * price.cached_input.unwrap_or(price.input)
            + (writes + 0.6 * long_writes) * writes_price
            + output * price.output;
        (COST, (millionths * 1e3).round() / 1e9)
    });
    let counters = [("tokens", input + output), ("inputTokens", input), ("outputTokens", output)];
    counters.into_iter().chain(cost).map(|(counter, amount)| (counter.to_owned(), amount)).collect()
}

pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_IN_A_TOKEN) as u64
}

/// An estimate of the tokens in a request's body.
pub fn estimate_input(body: &[u8]) -> u64 {
    let (mut counted, mut start) = (0, 0);
    for end in memchr::memchr2_iter(b' ', b'"', body).chain([body.len()]) {
        let word = &body[start..end];
        let is_base64 = || word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=:;,".contains(byte));
        counted += 1 + if word.len() > LONGEST_WORD && is_base64() { LONGEST_WORD } else { word.len() };
        start = end + 1;
    }
    tokens_in(counted)
}
