//! Fuzz targets: an agent's request to a model, and a provider's stream. Each input is tried in every API.

use bytes::Bytes;

use crate::{
    gateway::wire::{Answer, Assembly, EventSplitter, Flow, ItemCache, Request},
    journal::ModelApi,
};

const APIS: [ModelApi; 4] = [ModelApi::Chat, ModelApi::Responses, ModelApi::Embeddings, ModelApi::Messages];

/// Runs `check` in every API, and accepts what any accepts.
fn in_any_api(check: impl Fn(ModelApi) -> Option<()>) -> Option<()> {
    APIS.map(check).into_iter().flatten().next()
}

pub fn request(bytes: &[u8]) -> Option<()> {
    in_any_api(|api| {
        let parse = |body: Bytes| Request::parse("main", api, body, &ItemCache::default());
        let request = parse(Bytes::copy_from_slice(bytes)).ok()?;
        // What the provider gets is the request that is recorded.
        for streams in [false, true] {
            let sent = parse(request.outgoing(streams)?.into()).unwrap();
            assert_eq!((sent.identity(), sent.model()), (request.identity(), request.model()));
            assert_eq!(sent.streams(), streams && api != ModelApi::Embeddings);
        }
        let all = 0..request.items.len();
        for (item, id) in request.results_in(all.clone()) {
            request.result_at(item, id);
        }
        assert!(request.items_in(request.units.len()) <= all.end);
        if let Some(rewritten) = request.with_items(request.written(all)) {
            assert_eq!(parse(rewritten).unwrap().items.len(), request.items.len());
        }
        Some(())
    })
}

/// The answer in a stream that arrives in pieces of `size`, and whether any of its events was held back.
fn assemble(api: ModelApi, stream: &[u8], size: usize) -> Option<(Answer, bool)> {
    let (mut splitter, mut assembly, mut is_held) = (EventSplitter::default(), Assembly::new(api), false);
    for piece in stream.chunks(size).map(Some).chain([None]) {
        match piece {
            Some(piece) => splitter.push(piece),
            None => splitter.close(),
        }
        for data in std::iter::from_fn(|| splitter.next_event()).filter_map(|event| event.data) {
            match assembly.absorb(&data) {
                Flow::Error => return None,
                Flow::End => return Some((assembly.finish()?, true)),
                flow => is_held |= flow == Flow::Hold,
            }
        }
    }
    Some((assembly.finish()?, is_held))
}

pub fn stream(bytes: &[u8]) -> Option<()> {
    in_any_api(|api| {
        let whole = assemble(api, bytes, usize::MAX);
        let body =
            |assembled: &Option<(Answer, bool)>| assembled.as_ref().map(|(answer, _)| answer.body.clone());
        assert_eq!(body(&assemble(api, bytes, 3)), body(&whole));
        let (answer, is_held) = whole?;
        assert!(is_held, "the agent has had all of an answer before its commit");
        answer.tokens();
        answer.echo();
        // A resumed agent gets the same calls from the recorded answer.
        if !answer.calls.is_empty() {
            let again = assemble(api, answer.stream(true).as_bytes(), usize::MAX);
            assert_eq!(again.map(|(again, _)| again.calls), Some(answer.calls.clone()));
        }
        assert_eq!(answer.without_calls(&|at| at == 0).calls, answer.calls.get(1..).unwrap_or_default());
        assert_eq!(answer.replaced_with_text("no").calls, []);
        Some(())
    })
}
