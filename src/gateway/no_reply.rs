//! Why a provider has not answered.

/// Why a request has had no reply.
pub struct NoReply {
    pub why: String,
    /// The provider may have got the request, and may bill it.
    pub was_sent: bool,
}
