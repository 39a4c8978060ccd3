//! Blobs, which hold data that is too large for a slot. A blob is written before the slot that refers to it.

use bytes::Bytes;

use super::{
    Damage, Journal, Result,
    format::{self, Header, Kind},
};
use crate::util::{ambient::Id, blocking::off_thread};

impl Journal {
    /// Writes a blob. If a slot is to refer to it, `id` must never be used for other content.
    pub async fn write_blob(&self, journal: Id, id: Id, content: Bytes) -> Result<()> {
        self.write_object(&self.keys.blob(journal, id), (journal, id), content).await
    }

    pub async fn read_blob(&self, journal: Id, id: Id) -> Result<Bytes> {
        let key = self.keys.blob(journal, id);
        let content = self.read_object(key.clone(), Some((journal, id))).await?;
        Ok(content.ok_or_else(|| Damage::corrupt(&key, "is missing, though the journal refers to it"))?)
    }

    /// Writes `content` under any key, in a blob's envelope.
    pub(super) async fn write_object(
        &self,
        key: &str,
        (journal, id): (Id, Id),
        content: Bytes,
    ) -> Result<()> {
        let header = Header::new(Kind::Blob, journal, 0, id);
        let keyring = self.keyring.clone();
        let object = off_thread(content.len(), move || format::encode(&header, &content, keyring.as_deref()))
            .await??;
        Ok(self.store.put(key, object).await?)
    }

    /// Reads an object in a blob's envelope, if there is one. `ids` are the journal's and its own, if known.
    pub(super) async fn read_object(&self, key: String, ids: Option<(Id, Id)>) -> Result<Option<Bytes>> {
        let Some(object) = self.store.get(&key).await? else { return Ok(None) };
        let keyring = self.keyring.clone();
        let decoded = off_thread(object.len(), move || {
            let (header, content) = format::decode(&key, &object, keyring.as_deref())?;
            if header.kind != Kind::Blob || ids.is_some_and(|ids| ids != (header.journal, header.write)) {
                return Err(Damage::corrupt(&key, "holds another object than its key says"));
            }
            Ok(content)
        });
        Ok(Some(decoded.await??))
    }
}
